/* Earlier actions that a call names: what the policy is told of them, and the change that a job starts from.
 */
#pragma once

#include "gateway/action.h"

/* Fills action->references with the session's actions whose ids are among the arguments. `done` may be called
 * before this returns. */
void references_find(struct action *action, void (*done)(struct action *action));
/* Fills action->change_fd, or sets the action's ending. `done` is called at once for a job that has no
 * change.
 */
void references_load_change(struct action *action, void (*done)(struct action *action));
