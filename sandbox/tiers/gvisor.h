/* Running a job under runsc, from the init of its jail. */
#pragma once

#include "rpc/wire.h"
#include "tiers/tier.h"

/* Chooses the platform, unless the kind has one. */
int gvisor_prepare(const struct host *host, struct sandbox_kind *kind, struct error *error);
/* Returns the exit code. */
int gvisor_run(const struct host *host, const struct sandbox_kind *kind, const value_t *job,
               struct fd_list *streams, struct error *error);
