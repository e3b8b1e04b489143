/* Putting what egress prepared for a job into its sandbox. envelope/job_network.h lists the parts. */
#pragma once

#include "rpc/wire.h"
#include "rpc/writer.h"

/* `namespace` is the job's network, and `link` leads to egress. The variables that the job needs go into the
 * open map `variables`. */
int egress_link_install(const value_t *network, int namespace, struct wire *link, struct writer *variables,
                        struct error *error);
