#include "gateway/workers/egress.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "gateway/workers/secrets.h"
#include "rpc/loop.h"

/* Beyond the time that all of its requests may take. */
#define STUCK_AFTER_MS (120 * SECOND_MS)

struct errand {
    struct gateway *gateway;
    struct document order;
    struct buffer taken;
    struct timer *deadline;
    struct document report;
    char *failure;
    errand_sent_fn *sent;
    void *context;
};

static void call_egress(struct errand *errand, const char *name, channel_reply_fn *done)
{
    AUTO_WRITER request = {0};
    write_map(&request);
    put_fields(&request, &errand->order.root, "action", NULL);
    channel_call(errand->gateway->egress, name, writer_finish(&request), NULL, done, errand);
}

static void on_closed(void *context, struct message *reply)
{
    (void)reply;
    struct errand *errand = context;
    timer_free(errand->deadline);
    errand->sent(errand->context, &errand->report.root, errand->failure);
    document_free(&errand->order);
    document_free(&errand->report);
    buffer_free(&errand->taken);
    free(errand->failure);
    free(errand);
}

static void conclude(struct errand *errand, const char *failure)
{
    errand->failure = string_copy(failure);
    call_egress(errand, "close", on_closed);
}

static void on_sent(void *context, struct message *reply)
{
    struct errand *errand = context;
    document_copy(&errand->report, reply->body);
    conclude(errand, reply->kind == MESSAGE_REPLY ? field_text(reply->body, "failure") : "egress has ended");
}

static void on_supplied(void *errand, const char *failure)
{
    if (failure)
        conclude(errand, failure);
    else
        call_egress(errand, "mint", on_sent);
}

static void on_opened(void *context, struct message *reply)
{
    struct errand *errand = context;
    if (reply->kind == MESSAGE_FAILURE)
        conclude(errand, "egress has ended");
    else
        supply_start(errand->gateway, &errand->order.root, buffer_span(&errand->taken), on_supplied, errand);
}

void errand_send(struct gateway *gateway, struct span order, struct span taken, errand_sent_fn *sent,
                 void *context)
{
    struct errand *errand = memory_new(sizeof *errand);
    struct error ignored;
    *errand = (struct errand){gateway, .deadline = timer_new(gateway->loop, gateway_egress_is_stuck, gateway),
                              .sent = sent, .context = context};
    document_decode(&errand->order, order, &ignored);
    buffer_add(&errand->taken, taken);
    timer_start(errand->deadline, STUCK_AFTER_MS);
    AUTO_WRITER request = {0};
    write_map(&request);
    write_text(&request, "envelope");
    envelope_seal(&gateway->egress_key, order, clock_steady_ms() + ENVELOPE_LIFETIME_MS, &request);
    channel_call(gateway->egress, "open", writer_finish(&request), NULL, on_opened, errand);
}

struct settlement {
    struct gateway *gateway;
    struct document order;
    bool has_failed;
    errand_done_fn *done;
    void *context;
};

static void on_settled(void *context, const value_t *output, const struct store_error *failure)
{
    (void)output;
    struct settlement *settlement = context;
    if (failure)
        log_line("cannot record a revocation or a notice: %s", store_error_message(failure));
    settlement->done(settlement->context, failure || settlement->has_failed);
    document_free(&settlement->order);
    free(settlement);
}

static void settle(void *context, const value_t *report, const char *failure)
{
    (void)report;
    struct settlement *settlement = context;
    const value_t *revokes = field(&settlement->order.root, "revokes");
    const value_t *subject = revokes ? revokes : field(&settlement->order.root, "notifies");
    AUTO_WRITER input = {0};
    settlement->has_failed = failure != NULL;
    if (failure)
        log_line("warning: %s of action %s is not %s: %s", revokes ? "a lease" : "a notice",
                 field_text_or(subject, "action", ""), revokes ? "revoked" : "delivered", failure);
    write_map(&input);
    put_text(&input, "id", field_text(subject, "action"));
    put_fields(&input, subject, "position", "notifier", NULL);
    put_text(&input, "failure", failure);
    store_submit(settlement->gateway->store, revokes ? STORE_LEASE_SETTLE : STORE_NOTICE_SETTLE, &input,
                 on_settled, settlement);
}

void errand_start(struct gateway *gateway, struct span order, struct span taken, errand_done_fn *done,
                  void *context)
{
    struct settlement *settlement = memory_new(sizeof *settlement);
    struct error ignored;
    *settlement = (struct settlement){gateway, .done = done, .context = context};
    document_decode(&settlement->order, order, &ignored);
    errand_send(gateway, order, taken, settle, settlement);
}
