#include "gateway/tasks/audit_export.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "evidence/formats.h"
#include "gateway/pipeline/admission.h"
#include "gateway/workers/egress.h"
#include "gateway/workers/policy.h"
#include "rpc/json.h"

#include <string.h>

#define MOST_RECORDS 500
#define LONGEST_PAUSE_MS (30 * SECOND_MS)

struct shipper {
    LIST_ENTRY(shipper) link;
    struct gateway *gateway;
    char *name;
    bool is_busy;
    int64_t failures;
    int64_t next_try_ms;
    /* Halved after a failure, in case the collector finds a shipment too large. */
    int64_t limit;
    int64_t sent;
    /* The cursors after the shipment under way. */
    int64_t records;
    int64_t checkpoints;
};

static const value_t *declaration_of(const struct shipper *shipper)
{
    return field(&shipper->gateway->revision->collectors.root, shipper->name);
}

static void take(struct shipper *shipper);

static void fail(struct shipper *shipper, const char *failure)
{
    if (shipper->failures == 0)
        log_line("warning: the collector %s gets no evidence for now: %s", shipper->name, failure);
    shipper->next_try_ms =
        clock_steady_ms() + (shipper->failures < 6 ? SECOND_MS / 2 << shipper->failures : LONGEST_PAUSE_MS);
    shipper->failures++;
    shipper->limit -= shipper->limit / 2;
    shipper->is_busy = false;
}

static void on_settled(void *context, const value_t *output, const struct store_error *failure)
{
    (void)output;
    struct shipper *shipper = context;
    if (failure) {
        fail(shipper, store_error_message(failure));
        return;
    }
    if (shipper->failures > 0)
        log_line("the collector %s takes evidence again", shipper->name);
    bool has_more = shipper->records - shipper->sent >= shipper->limit ||
                    shipper->records < shipper->gateway->condition.head;
    shipper->failures = 0;
    shipper->sent = shipper->records;
    shipper->limit += shipper->limit < MOST_RECORDS ? shipper->limit / 8 + 1 : 0;
    shipper->is_busy = false;
    if (has_more)
        take(shipper);
}

/* OTLP forbids sending these again. */
static void report_rejections(const struct shipper *shipper, struct span answer)
{
    AUTO_DOCUMENT parsed = {0};
    struct error ignored;
    json_to_document(answer, &parsed, &ignored);
    const value_t *rejected = field(field(&parsed.root, "partialSuccess"), "rejectedLogRecords");
    long long count = value_text(rejected) ? strtoll(value_text(rejected), NULL, 10) : value_int(rejected, 0);
    if (count > 0)
        log_line("warning: the collector %s has rejected %lld of the records %lld to %lld for good",
                 shipper->name, count, (long long)shipper->sent + 1, (long long)shipper->records);
}

static void on_sent(void *context, const value_t *report, const char *failure)
{
    struct shipper *shipper = context;
    AUTO_WRITER cursors = {0};
    if (failure) {
        fail(shipper, failure);
        return;
    }
    report_rejections(shipper, field_bytes(report, "detail"));
    write_map(&cursors);
    put_text(&cursors, "collector", shipper->name);
    put_int(&cursors, "records", shipper->records);
    put_int(&cursors, "checkpoints", shipper->checkpoints);
    store_submit(shipper->gateway->store, STORE_EXPORT_SETTLE, &cursors, on_settled, shipper);
}

static void send_items(struct shipper *shipper, const value_t *shipment)
{
    const value_t *declared = declaration_of(shipper);
    AUTO_FREE char *job = string_format("collector/%s", shipper->name);
    AUTO_WRITER order = {0};
    AUTO_BUFFER body = {0};
    otlp_request(field(shipment, "items"), field_text(shipment, "chain"), &body);
    write_map(&order);
    put_text(&order, "action", job);
    put_fields(&order, declared, "environment", "hosts", "leases", NULL);
    records_put_authorities(field(declared, "hosts"), &shipper->gateway->revision->authorities.root, &order);
    put_binary(&order, "attachment", buffer_span(&body));
    errand_send(shipper->gateway, writer_finish(&order), span_of(""), on_sent, shipper);
}

static void on_taken(void *context, const value_t *shipment, const struct store_error *failure)
{
    struct shipper *shipper = context;
    if (failure) {
        fail(shipper, store_error_message(failure));
        return;
    }
    shipper->sent = field_int(shipment, "sent", 0);
    shipper->records = field_int(shipment, "records", 0);
    shipper->checkpoints = field_int(shipment, "checkpoints", 0);
    shipper->is_busy = value_count(field(shipment, "items")) > 0 && declaration_of(shipper);
    if (shipper->is_busy)
        send_items(shipper, shipment);
}

static void take(struct shipper *shipper)
{
    AUTO_WRITER input = {0};
    if (shipper->is_busy || shipper->gateway->stopping || clock_steady_ms() < shipper->next_try_ms)
        return;
    shipper->is_busy = true;
    write_map(&input);
    put_text(&input, "collector", shipper->name);
    put_int(&input, "limit", shipper->limit);
    store_submit(shipper->gateway->store, STORE_EXPORT_TAKE, &input, on_taken, shipper);
}

static struct shipper *shipper_for(struct gateway *gateway, const char *name)
{
    struct shipper *shipper;
    LIST_FOREACH (shipper, &gateway->shippers, link) {
        if (strcmp(shipper->name, name) == 0)
            return shipper;
    }
    shipper = memory_new(sizeof *shipper);
    *shipper = (struct shipper){.gateway = gateway, .name = string_copy(name), .limit = MOST_RECORDS};
    LIST_INSERT_HEAD(&gateway->shippers, shipper, link);
    return shipper;
}

void shipping_look(struct gateway *gateway)
{
    const value_t *declared = &gateway->revision->collectors.root;
    for (size_t i = 0; i < value_count(declared); i++)
        take(shipper_for(gateway, value_bytes(value_key_at(declared, i)).data));
    for (struct shipper *shipper = LIST_FIRST(&gateway->shippers), *next; shipper; shipper = next) {
        next = LIST_NEXT(shipper, link);
        if (shipper->is_busy || declaration_of(shipper))
            continue;
        LIST_REMOVE(shipper, link);
        free(shipper->name);
        free(shipper);
    }
}

bool shipping_is_failing(const struct gateway *gateway)
{
    const struct shipper *shipper;
    bool is_failing = false;
    LIST_FOREACH (shipper, &gateway->shippers, link)
        is_failing |= shipper->failures > 0;
    return is_failing;
}

int64_t shipping_backlog(const struct gateway *gateway)
{
    const struct shipper *shipper;
    int64_t slowest = gateway->condition.head;
    LIST_FOREACH (shipper, &gateway->shippers, link)
        slowest = shipper->sent < slowest ? shipper->sent : slowest;
    return gateway->condition.head - slowest;
}
