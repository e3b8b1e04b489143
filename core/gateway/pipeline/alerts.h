/* Holding an action that has been recorded against the alert rules. It happens before the reply, so that a
 * stop is in force when the agent hears of the action that caused it. */
#pragma once

#include "gateway/action.h"

/* `done` is called at once if there is nothing that an alert could count. */
void alerts_check(struct action *action, action_fn *done);
