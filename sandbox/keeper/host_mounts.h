/* Whether the host has changed a mount that matters to a job, since a spare keeper copied the host's mounts.
 */
#pragma once

#include "host.h"

/* Both lead into the host's mount namespace, and no job may get either. */
struct host_mounts {
    int table;
    int root;
};

/* Call this before leaving the host's namespace, and mount_table_remember just after. */
int host_mounts_watch(struct host_mounts *mounts, struct error *error);
/* It costs one poll if no mount has changed at all. In doubt it returns true. */
bool host_mounts_affect(const struct host_mounts *mounts, const struct host *host, const value_t *envelope);
void host_mounts_close(struct host_mounts *mounts);
