/* A memfd that nobody can write, grow or shrink. Large data passes between processes in one, and is not
 * copied on the way. The seals keep the sender from changing what the receiver has checked, and from making
 * it fault. */
#pragma once

#include "base/buffer.h"

/* Returns the descriptor, positioned at the start. `name` shows only in /proc. */
int sealed_file_create(const char *name, struct span content, struct error *error);

/* A zeroed mapping is empty. */
struct mapping {
    struct span bytes;
};

/* Refuses any other kind of file, and one larger than `limit`. The mapping outlives the descriptor. */
int sealed_file_map(int fd, size_t limit, struct mapping *mapping, struct error *error);
void mapping_free(struct mapping *mapping);

#define AUTO_MAPPING AUTO(mapping_free) struct mapping
