/* When the daemon is root, a job is not the workspace's owner. These make a view of a workspace in which it
 * is. */
#pragma once

#include "host.h"

/* Mounts `source` on `target` with its owner's files shown as the job's. Not every filesystem can. */
int ownership_remap(const struct host *host, int source, const char *target, struct error *error);

/* The slow way: a copy, in a new tmpfs on `target`. */
int ownership_copy(const struct host *host, int source, int hidden, const char *target, struct error *error);
