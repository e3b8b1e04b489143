#include "gateway/workers/secrets.h"

#include "base/clock.h"
#include "base/memory.h"
#include "gateway/workers/egress.h"
#include "rpc/loop.h"

#define STUCK_AFTER_MS (60 * SECOND_MS)

struct supply {
    struct gateway *gateway;
    struct writer envelope;
    struct buffer taken;
    struct timer *deadline;
    secrets_done_fn *done;
    void *context;
};

static void finish(struct supply *supply, const char *failure)
{
    supply->done(supply->context, failure);
    timer_free(supply->deadline);
    writer_free(&supply->envelope);
    buffer_free(&supply->taken);
    free(supply);
}

static void on_leased(void *supply, struct message *reply)
{
    finish(supply, reply->kind == MESSAGE_REPLY ? NULL : reply->name);
}

static void on_sealed_secrets(void *context, const value_t *found, const struct store_error *error)
{
    struct supply *supply = context;
    if (error || field_true(found, "is_full")) {
        finish(supply, error ? error->message : "too many leases are waiting to be revoked");
        return;
    }
    AUTO_WRITER request = {0};
    write_map(&request);
    put_fields(&request, found, "sealed", NULL);
    put_binary(&request, "taken", buffer_span(&supply->taken));
    write_text(&request, "envelope");
    envelope_seal(&supply->gateway->broker_key, writer_finish(&supply->envelope),
                  clock_steady_ms() + ENVELOPE_LIFETIME_MS, &request);
    supply->deadline = timer_new(supply->gateway->loop, egress_report_stuck, supply->gateway);
    timer_start(supply->deadline, STUCK_AFTER_MS);
    channel_call(supply->gateway->monitor, "lease", writer_finish(&request), NULL, on_leased, supply);
}

static void write_names(const value_t *needs, struct writer *names)
{
    for (size_t i = 0; i < value_count(field(needs, "secrets")); i++)
        write_value(names, value_at(field(needs, "secrets"), i));
    for (size_t i = 0; i < value_count(field(needs, "tokens")); i++)
        write_value(names, field(value_at(field(needs, "tokens"), i), "key"));
}

void secrets_supply(struct gateway *gateway, const struct secrets_order *order, secrets_done_fn *done,
                    void *context)
{
    struct supply *supply = memory_new(sizeof *supply);
    *supply = (struct supply){gateway, .done = done, .context = context};
    buffer_add(&supply->taken, order->taken);
    write_map(&supply->envelope);
    put_text(&supply->envelope, "action", order->job);
    put_text(&supply->envelope, "environment", order->environment);
    put_value(&supply->envelope, "revokes", order->revokes);
    put_array(&supply->envelope, "leases");

    AUTO_WRITER question = {0};
    bool may_stay_open = false;
    write_map(&question);
    put_text(&question, "environment", order->environment);
    put_array(&question, "names");
    for (size_t i = 0; i < value_count(order->leases); i++) {
        const value_t *recipe = field(value_at(order->leases, i), "recipe"),
                      *needs = field(recipe, order->revokes ? "revoke_needs" : "needs");
        write_value(&supply->envelope, needs);
        write_names(needs, &question);
        may_stay_open |= !order->revokes && value_count(field(recipe, "revoke")) > 0;
    }
    write_end(&question);
    put_bool(&question, "needs_room", may_stay_open);
    store_submit(gateway->store, STORE_SECRETS_SEALED, &question, on_sealed_secrets, supply);
}
