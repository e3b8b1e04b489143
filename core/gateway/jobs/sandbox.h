/* Having the launcher run an admitted job, while its output is screened. */
#pragma once

#include "gateway/action.h"

/* `done` is called, never before this returns, when all the job's processes are dead. By then
 * action->run and action->output are filled. */
void execution_start(struct action *action, void (*done)(struct action *action));
void execution_cancel(struct action *action);

/* `offer` is the monitor's: a new launcher's socket, key and walls. Any earlier launcher's jobs are dead. */
void execution_use_launcher(struct gateway *gateway, struct message *offer);
