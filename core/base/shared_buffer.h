/* Bytes that never change and have several holders, so that a large reply is passed on without a copy. Only
 * one thread may hold and release them. */
#pragma once

#include "base/buffer.h"

struct shared_buffer {
    size_t holders;
    struct buffer bytes;
};

/* Takes the bytes over, and leaves `bytes` empty. */
struct shared_buffer *shared_buffer_new(struct buffer *bytes);
struct shared_buffer *shared_buffer_hold(struct shared_buffer *shared);
/* Takes NULL. */
void shared_buffer_release(struct shared_buffer *shared);
