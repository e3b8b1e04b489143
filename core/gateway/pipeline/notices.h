/* Having the policy's notifiers plan what tells people of something, and storing that for delivery. The
 * action may be freed afterwards. */
#pragma once

#include "gateway/action.h"

void notifying_of_pending(struct action *action);
/* `number` counts the action's alerts. */
void notifying_of_alert(struct action *action, const value_t *alert, size_t number);
