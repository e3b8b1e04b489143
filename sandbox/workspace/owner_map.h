/* The user namespace of an idmapped mount, on which the files of a workspace's owner belong to the job. It
 * holds no process, and depends only on that owner. Making one means waiting for a new process, so a keeper
 * offers its own to the launcher, and later keepers inherit the last. */
#pragma once

#include "host.h"
#include "rpc/wire.h"

/* The descriptor stays this module's, until the next call. */
int owner_map_get(const struct host *host, uid_t owner, gid_t group, struct error *error);

/* Sends "owner_map", if this keeper has made one. */
void owner_map_offer(struct wire *launcher);
void owner_map_take(void *unused, struct message *offer);

/* For a new keeper: closes every descriptor from `first` on, but the map. */
int owner_map_close_others(int first);
