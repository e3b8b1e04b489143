/* The root of a sandbox that holds gVisor or a microVM. It has the host's programs, and the job's root as a
 * folder. */
#pragma once

#include "tiers/tier.h"

/* Relative to the keeper's current folder. */
#define JAIL "jail"

/* Inside it. */
#define JAIL_JOB "/job"
#define JAIL_RUN "/run"
#define JAIL_GUEST JAIL_RUN "/guest"
#define JAIL_LOG JAIL_RUN "/log"

/* For the keeper, after root_build. */
int jail_build(const struct host *host, enum tier tier, struct error *error);

/* The rest is for the init. */

struct jailed {
    const char *const *argv;
    /* Its descriptors, from 0 on. */
    int fds[4];
    size_t fd_count;
    /* Called before it is executed. */
    int (*confine)(const struct host *host, struct error *error);
};

/* If it cannot be executed, it says why in the log. */
pid_t jail_start(const struct host *host, const struct jailed *program, struct error *error);
/* A `confine` that makes it root of a user namespace in which only the job's user exists. */
int jail_become_root(const struct host *host, struct error *error);
int jail_open_log(void);
/* Sets the error to what has failed, with the end of the log. Returns -1. */
int jail_explain(const char *failure, struct error *error);
