/* Earlier actions that a call names, for the policy. */
#pragma once

#include "gateway/action.h"

/* Fills action->references with the session's actions whose ids are among the arguments. `done` may be called
 * before this returns. */
void references_find(struct action *action, action_fn *done);
