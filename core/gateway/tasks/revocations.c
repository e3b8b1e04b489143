#include "gateway/tasks/revocations.h"

#include "base/memory.h"
#include "gateway/workers/egress.h"
#include "rpc/loop.h"

#define WATCH_INTERVAL_MS 500

struct revocation_watch {
    struct gateway *gateway;
    struct timer *timer;
    /* Of the attempts that it started, and of its own question to the store. */
    size_t under_way;
};

static void on_attempted(void *context, bool has_failed)
{
    struct revocation_watch *watch = context;
    if (--watch->under_way == 0)
        timer_ensure(watch->timer, has_failed ? WATCH_INTERVAL_MS : 0);
}

static void on_due(void *context, const value_t *output, const struct store_error *failure)
{
    struct revocation_watch *watch = context;
    const value_t *due = field(output, "due");
    watch->under_way = value_count(due);
    for (size_t i = 0; i < value_count(due); i++)
        errand_start(watch->gateway, field_bytes(value_at(due, i), "order"),
                     field_bytes(value_at(due, i), "sealed"), on_attempted, watch);
    if (value_count(due) == 0 && (failure || field_true(output, "any_open")))
        timer_ensure(watch->timer, WATCH_INTERVAL_MS);
}

static void look(void *context)
{
    struct revocation_watch *watch = context;
    if (watch->under_way > 0) {
        timer_start(watch->timer, WATCH_INTERVAL_MS);
        return;
    }
    AUTO_WRITER input = {0};
    write_map(&input);
    watch->under_way = 1;
    store_submit(watch->gateway->store, STORE_LEASES_DUE, &input, on_due, watch);
}

void revocation_watch(struct gateway *gateway)
{
    struct revocation_watch *watch = gateway->revocations;
    if (!watch) {
        watch = gateway->revocations = memory_new(sizeof *watch);
        *watch = (struct revocation_watch){gateway, timer_new(gateway->loop, look, watch)};
    }
    timer_ensure(watch->timer, WATCH_INTERVAL_MS);
}
