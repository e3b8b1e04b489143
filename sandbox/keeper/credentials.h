/* Giving a job the variables and files of its credentials. */
#pragma once

#include "host.h"
#include "rpc/wire.h"
#include "rpc/writer.h"

/* The places are the envelope's `deliveries`, and the values come from egress on `link`. Variables go into
 * the open map. */
int credentials_install(const struct host *host, const value_t *deliveries, struct wire *link,
                        struct writer *variables, struct error *error);
