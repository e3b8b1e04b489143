/* User namespaces and their id maps: a job is never root, inside or outside. */
#pragma once

#include "host.h"

/* Fills in `privileged` and `job_id`. */
int identity_choose(struct host *host, struct error *error);

/* Gives a keeper its own mount namespace and, without privilege, the user namespace that this takes. */
int identity_enter_keeper(const struct host *host, struct error *error);

/* A keeper maps the ids of its new init; the init then takes them on. */
int identity_map_job(const struct host *host, pid_t init, struct error *error);
int identity_become_job(struct error *error);

/* Returns a user namespace for an idmapped mount on which the owner's files belong to the job. */
int identity_owner_map(const struct host *host, uid_t owner, gid_t group, struct error *error);

/* Adds the usual remedies to the error of a host that refused a namespace. Returns -1. */
int identity_add_fix(struct error *error);
