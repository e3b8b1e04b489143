/* A job's image, in the place of the host's programs. */
#pragma once

#include "host.h"
#include "rpc/writer.h"

/* Puts the image's variables into the open map. */
int image_put_variables(const struct host *host, const char *image, struct writer *variables,
                        struct error *error);
/* Adds whatever the root does not have yet. It must come last: the image's links lead anywhere on the host,
 * so nothing may be made beneath the root after them. */
int image_merge(const struct host *host, const char *image, struct error *error);
