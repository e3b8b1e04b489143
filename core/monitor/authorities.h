/* Files of certificate authorities. Only their certificates leave the monitor, whatever else they hold. */
#pragma once

#include "rpc/writer.h"

/* Appends the certificates of a file in PEM or DER, as PEM. */
int authorities_read(const char *path, struct buffer *pem, struct error *error);
/* Reads the `ca` of each host in a manifest into a map from path to PEM. For each that fails, it writes a
 * problem into the open array, with the code `warning` unless that is NULL. Returns how many failed. */
size_t authorities_of_policy(const value_t *manifest, struct document *authorities, struct writer *problems,
                             const char *warning);
