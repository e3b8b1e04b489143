#include "base/shared_buffer.h"

#include "base/memory.h"

struct shared_buffer *shared_buffer_new(struct buffer *bytes)
{
    struct shared_buffer *shared = memory_new(sizeof *shared);
    *shared = (struct shared_buffer){1, *bytes};
    *bytes = (struct buffer){0};
    return shared;
}

struct shared_buffer *shared_buffer_hold(struct shared_buffer *shared)
{
    shared->holders++;
    return shared;
}

void shared_buffer_release(struct shared_buffer *shared)
{
    if (!shared || --shared->holders > 0)
        return;
    buffer_free(&shared->bytes);
    free(shared);
}
