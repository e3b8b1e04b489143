#include "gateway/revocation.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "gateway/supply.h"
#include "rpc/loop.h"

#define WATCH_INTERVAL_MS 500
/* Beyond the time that all of its requests may take. */
#define STUCK_AFTER_MS (120 * SECOND_MS)

struct revocation {
    struct gateway *gateway;
    struct document order;
    struct buffer taken;
    struct timer *deadline;
    char *failure;
    void (*done)(void *context);
    void *context;
};

struct revocation_watch {
    struct gateway *gateway;
    struct timer *timer;
    /* Of the attempts that it started, and of its own question to the store. */
    size_t under_way;
};

static void on_settled(void *context, const value_t *output, const char *failure)
{
    (void)output;
    struct revocation *revocation = context;
    if (failure)
        log_line("cannot record a revocation: %s", failure);
    if (failure || revocation->failure)
        revocation_watch(revocation->gateway);
    revocation->done(revocation->context);
    document_free(&revocation->order);
    buffer_free(&revocation->taken);
    free(revocation->failure);
    free(revocation);
}

static void call_egress(struct revocation *revocation, const char *name, channel_reply_fn *done)
{
    AUTO_WRITER request = {0};
    write_map(&request);
    put_fields(&request, &revocation->order.root, "action", NULL);
    channel_call(revocation->gateway->egress, name, writer_finish(&request), NULL, done, revocation);
}

static void on_closed(void *context, struct message *reply)
{
    (void)reply;
    struct revocation *revocation = context;
    const value_t *revokes = field(&revocation->order.root, "revokes");
    AUTO_WRITER input = {0};
    timer_free(revocation->deadline);
    if (revocation->failure)
        log_line("warning: a lease of action %s is not revoked: %s", field_text_or(revokes, "action", ""),
                 revocation->failure);
    write_map(&input);
    put_text(&input, "id", field_text(revokes, "action"));
    put_fields(&input, revokes, "position", NULL);
    put_text(&input, "failure", revocation->failure);
    store_submit(revocation->gateway->store, "lease.settle", &input, on_settled, revocation);
}

static void conclude(struct revocation *revocation, const char *failure)
{
    revocation->failure = string_copy(failure);
    call_egress(revocation, "close", on_closed);
}

static void on_revoked(void *revocation, struct message *reply)
{
    conclude(revocation,
             reply->kind == MESSAGE_REPLY ? field_text(reply->body, "failure") : "egress has ended");
}

static void on_supplied(void *revocation, const char *failure)
{
    if (failure)
        conclude(revocation, failure);
    else
        call_egress(revocation, "mint", on_revoked);
}

static void on_opened(void *context, struct message *reply)
{
    struct revocation *revocation = context;
    if (reply->kind == MESSAGE_FAILURE)
        conclude(revocation, "egress has ended");
    else
        supply_start(revocation->gateway, &revocation->order.root, buffer_span(&revocation->taken),
                     on_supplied, revocation);
}

void revocation_start(struct gateway *gateway, struct span order, struct span taken,
                      void (*done)(void *context), void *context)
{
    struct revocation *revocation = memory_new(sizeof *revocation);
    struct error ignored;
    *revocation =
        (struct revocation){gateway, .deadline = timer_new(gateway->loop, gateway_egress_is_stuck, gateway),
                            .done = done, .context = context};
    document_decode(&revocation->order, order, &ignored);
    buffer_add(&revocation->taken, taken);
    timer_start(revocation->deadline, STUCK_AFTER_MS);
    AUTO_WRITER request = {0};
    write_map(&request);
    write_text(&request, "envelope");
    envelope_seal(&gateway->egress_key, order, clock_steady_ms() + ENVELOPE_LIFETIME_MS, &request);
    channel_call(gateway->egress, "open", writer_finish(&request), NULL, on_opened, revocation);
}

static void on_attempted(void *context)
{
    struct revocation_watch *watch = context;
    if (--watch->under_way == 0)
        timer_ensure(watch->timer, 0);
}

static void on_due(void *context, const value_t *output, const char *failure)
{
    struct revocation_watch *watch = context;
    const value_t *due = field(output, "due");
    watch->under_way = value_count(due);
    for (size_t i = 0; i < value_count(due); i++)
        revocation_start(watch->gateway, field_bytes(value_at(due, i), "order"),
                         field_bytes(value_at(due, i), "sealed"), on_attempted, watch);
    if (value_count(due) == 0 && (failure || field_int(output, "open", 0) > 0))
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
    store_submit(watch->gateway->store, "leases.due", &input, on_due, watch);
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
