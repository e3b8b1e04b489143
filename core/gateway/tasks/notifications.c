#include "gateway/tasks/notifications.h"

#include "gateway/workers/egress.h"
#include "rpc/loop.h"

#define MOST_UNDER_WAY 64
#define PAGE 16
#define WATCH_INTERVAL_MS 250

static void on_attempted(void *context, bool has_failed)
{
    (void)has_failed;
    struct gateway *gateway = context;
    gateway->deliveries_under_way--;
    timer_ensure(gateway->delivery, WATCH_INTERVAL_MS);
}

static void on_due(void *context, const value_t *output, const struct store_error *failure)
{
    struct gateway *gateway = context;
    const value_t *orders = field(output, "orders");
    gateway->deliveries_under_way -= PAGE - value_count(orders);
    for (size_t i = 0; i < value_count(orders); i++)
        errand_start(gateway, field_bytes(value_at(orders, i), "order"), span_of(""), on_attempted, gateway);
    if (failure || field_true(output, "any_left"))
        timer_ensure(gateway->delivery, WATCH_INTERVAL_MS);
}

static void look(void *context)
{
    struct gateway *gateway = context;
    AUTO_WRITER input = {0};
    if (gateway->stopping || gateway->deliveries_under_way + PAGE > MOST_UNDER_WAY) {
        timer_ensure(gateway->delivery, WATCH_INTERVAL_MS);
        return;
    }
    gateway->deliveries_under_way += PAGE;
    write_map(&input);
    put_int(&input, "most", PAGE);
    store_submit(gateway->store, STORE_NOTICES_TAKE, &input, on_due, gateway);
}

void delivery_look(struct gateway *gateway)
{
    if (!gateway->delivery)
        gateway->delivery = timer_new(gateway->loop, look, gateway);
    timer_start(gateway->delivery, 0);
}
