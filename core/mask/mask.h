/* Finding known secrets in a stream: as they are, in base64 or hex, and with URL or JSON escapes. The result
 * does not depend on how the stream is cut up. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

enum mask_kind {
    /* For what enters a sandbox. A match becomes as many asterisks, so lengths stay true. What is held back
     * does not depend on the secrets, or a job could guess them byte by byte through a server that echoes. */
    MASK_FROM_JOB,
    /* For the output of a job that has the secrets. A match may be wrapped or indented, and becomes a marker.
     */
    MASK_FROM_AGENT,
};

struct mask;

struct mask *mask_new(enum mask_kind kind);
void mask_add(struct mask *mask, const char *name, struct span secret);
/* Takes NULL. */
void mask_free(struct mask *mask);

/* `held` belongs to the stream, and starts empty. Appends to `out`, and returns how many matches there were.
 */
size_t mask_feed(const struct mask *mask, struct buffer *held, struct span input, bool is_last,
                 struct buffer *out);
/* For a whole text, in place. */
void mask_text(const struct mask *mask, struct buffer *text);
