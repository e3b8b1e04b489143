/* Applying a change to a workspace on the host, so that a crash leaves the old tree or the new.
 *
 * A journal in the state folder holds the workspace's path and the change. While its name ends in ".undo", a
 * recovery undoes the transaction; at other times it only removes the staging folder. Whoever holds a
 * workspace's lock knows that any journal of that workspace has lost its owner. */
#pragma once

#include "host.h"
#include "workspace/workspace.h"

/* These set `is_conflict` if they fail because the tree has moved on. */

/* `envelope` holds the `action`, the `job` and its `workspaces`. It waits for the workspace's
 * lock unless `interrupter` becomes readable; once it has the lock it goes on to the end. */
int apply_to_host(const struct host *host, const value_t *envelope, struct span encoded, int interrupter,
                  bool *is_conflict, struct error *error);
/* Puts a job's `base` into its overlay. */
int apply_to_sandbox(const struct host *host, const struct mounted_workspace *workspace, struct span change,
                     bool *is_conflict, struct error *error);

/* Starts a process that settles every journal, if there is any, and returns its id or 0. */
pid_t apply_start_recovery(const struct host *host);
