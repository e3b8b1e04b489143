/* Putting what egress prepared for a job into its sandbox. envelope/job_network.h lists the parts. */
#pragma once

#include "rpc/wire.h"
#include "rpc/writer.h"

/* Where a job finds the files, on a read-only filesystem of their own. */
#define SUPPLIES_FOLDER "/run/lunette"

/* `namespace` is the job's network, and `link` leads to egress. The variables that the job needs go into the
 * open map `variables`. */
int supplies_install(const value_t *supplies, int namespace, struct wire *link, struct writer *variables,
                     struct error *error);
