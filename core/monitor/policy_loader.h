/* Loading revisions of the policy, one at a time. Each goes into a new worker, and only a worker that has
 * loaded cleanly is offered to the gateway, so a bad revision never replaces a good one. */
#pragma once

#include "monitor/monitor.h"

/* Checks and tests the folder, or a revert that still holds, as the first revision. Reports problems itself.
 */
int loads_open(struct monitor *monitor, void (*in_force)(struct monitor *monitor, const char *failure),
               struct error *error);

/* Gives a new gateway the current revision; `in_force` hears how that went. */
void loads_supply_gateway(struct loads *loads);
/* Ends every load and worker, when the gateway is gone. */
void loads_abandon(struct loads *loads);

/* Reads the folder again, or reverts to the request's `bundle`. `ticket` is the id of the gateway's request.
 */
void loads_reload(struct loads *loads, const value_t *request, int64_t ticket);
/* A reload that nobody waits for. */
void loads_reload_for(struct loads *loads, const char *actor);

/* Replaces the worker if it was the current one. */
void loads_worker_ended(struct loads *loads, pid_t pid);
/* Kills a process, provided that it is a policy worker. */
void loads_kill_worker(struct loads *loads, pid_t pid);

const char *loads_revision(const struct loads *loads);
