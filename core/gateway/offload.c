#include "gateway/offload.h"

/* What a value costs beside its bytes. */
#define SIZE_PER_VALUE 8

void offload(struct gateway *gateway, const char *agent, size_t size, struct work work)
{
    if (size > OFFLOAD_MOST_ON_LOOP) {
        thread_pool_submit(size > OFFLOAD_MOST_SHORT ? gateway->long_work : gateway->short_work, agent, work);
        return;
    }
    work.run(work.context);
    work.done(work.context);
}

static void measure(const value_t *value, size_t *size)
{
    *size += SIZE_PER_VALUE + value_bytes(value).size;
    for (size_t i = 0, count = value_count(value); i < count && *size <= OFFLOAD_MOST_SHORT; i++) {
        *size += value_bytes(value_key_at(value, i)).size;
        measure(value_at(value, i), size);
    }
}

size_t offload_size_of(const value_t *value)
{
    size_t size = 0;
    if (value && value->type != MSGPACK_OBJECT_NIL)
        measure(value, &size);
    return size;
}

size_t offload_screening(const struct screen_tally *tally, size_t size)
{
    return size > 0 && size <= OFFLOAD_MOST_ON_LOOP && screen_tally_may_wait(tally) ? OFFLOAD_MOST_ON_LOOP + 1
                                                                                    : size;
}

size_t offload_copying(size_t size)
{
    return size > OFFLOAD_MOST_SHORT ? size : 0;
}
