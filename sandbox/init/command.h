/* Starting a job's command, from inside its sandbox. */
#pragma once

#include "rpc/wire.h"

/* `streams` holds stdin, stdout and stderr. Returns the process id once the program runs. */
pid_t command_start(const value_t *job, const struct fd_list *streams, struct error *error);
/* These are for the first process of a pid namespace. The first returns the exit code, once nothing else is
 * left. */
int command_await(pid_t command);
void command_end_all(void);
