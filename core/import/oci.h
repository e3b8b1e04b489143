/* An OCI image layout. */
#pragma once

#include "base/buffer.h"

bool oci_is_layout(int folder);
/* Unpacks the image for this machine, checking each blob, and appends its variables, each ending in a NUL.
 * `reference` chooses among several, and may be NULL. */
int oci_unpack(int layout, const char *reference, int root, struct buffer *variables, struct error *error);
