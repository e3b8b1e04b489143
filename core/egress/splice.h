/* Moving bytes from one socket to another through a pipe, without copying them into this process. */
#pragma once

#include "egress/stream.h"

/* One direction. It has a pipe only while bytes wait in it, so an idle connection costs none. Starts zeroed.
 */
struct splice {
    struct relay_pipe *pipe;
    size_t held;
};

/* Takes at most `most` new bytes, and adds their number to `count`. Returns whether anything moved or ended.
 */
bool splice_step(struct splice *splice, struct stream *from, struct stream *to, size_t most, size_t *count);
void splice_close(struct splice *splice);
