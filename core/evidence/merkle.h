/* A hash tree over records, shaped as in RFC 6962, with each record's own hash as its leaf. It shows that one
 * record is among those of a checkpoint, and nothing of the others. */
#pragma once

#include "crypto/crypto.h"
#include "rpc/writer.h"

/* There must be a leaf. */
struct digest merkle_root(const struct digest *leaves, size_t count);
/* Writes an array of the hashes that lie beside the way from the root down to a leaf. */
void merkle_write_path(const struct digest *leaves, size_t count, size_t index, struct writer *path);
bool merkle_proves(const struct digest *root, size_t count, size_t index, const struct digest *leaf,
                   const value_t *path);
