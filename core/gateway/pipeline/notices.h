/* Having the policy's notifiers plan what tells people of something, and storing that for
 * tasks/notifications.c. `done` is called once the action is no longer needed, possibly before these return.
 */
#pragma once

#include "gateway/action.h"

void notices_plan_approval(struct action *action, action_fn *done);
/* `alerts` is the array of those that the action has raised. */
void notices_plan_alerts(struct action *action, const value_t *alerts, action_fn *done);
