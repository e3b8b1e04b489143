#include "gateway/tasks/audit_export.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "evidence/formats.h"
#include "gateway/offload.h"
#include "gateway/tasks/task.h"
#include "gateway/workers/daemon_request.h"
#include "gateway/workers/policy.h"
#include "rpc/json.h"

#define MOST_RECORDS 500
/* No agent can have this name. */
#define POOL_LANE "the audit export"

struct exporter {
    LIST_ENTRY(exporter) link;
    struct task task;
    char *collector;
    /* Halved after a failure, in case the collector finds a batch too large. */
    int64_t limit;
    int64_t sent;

    /* The batch under way, as the store gave it and as it is sent, and the cursors after it. */
    struct buffer batch;
    struct buffer body;
    int64_t records;
    int64_t checkpoints;
    int64_t batch_follows;
};

struct audit_export {
    LIST_HEAD(, exporter) exporters;
};

static const value_t *declaration_of(const struct exporter *exporter)
{
    return field(exporter->task.gateway->revision->collectors, exporter->collector);
}

static void fail(struct exporter *exporter, const char *failure)
{
    if (exporter->task.failures == 0)
        log_line("warning: the collector %s gets no evidence for now: %s", exporter->collector, failure);
    exporter->limit -= exporter->limit / 2;
    task_retry(&exporter->task);
}

static void on_settled(void *context, const value_t *output, const struct store_error *error)
{
    (void)output;
    struct exporter *exporter = context;
    if (error) {
        fail(exporter, error->message);
        return;
    }
    if (exporter->task.failures > 0)
        log_line("the collector %s takes evidence again", exporter->collector);
    if (exporter->records - exporter->sent >= exporter->limit ||
        exporter->records < exporter->task.gateway->health.records)
        task_wake(&exporter->task);
    exporter->sent = exporter->records;
    exporter->limit += exporter->limit < MOST_RECORDS ? exporter->limit / 8 + 1 : 0;
    task_done(&exporter->task);
}

/* OTLP forbids sending these again. */
static void report_rejections(const struct exporter *exporter, struct span answer)
{
    AUTO_DOCUMENT parsed = {0};
    struct error ignored;
    json_to_document(answer, &parsed, &ignored);
    const value_t *rejected = field(field(&parsed.root, "partialSuccess"), "rejectedLogRecords");
    long long count = value_text(rejected) ? strtoll(value_text(rejected), NULL, 10) : value_int(rejected, 0);
    if (count > 0)
        log_line("warning: the collector %s has rejected %lld of the records %lld to %lld for good",
                 exporter->collector, count, (long long)exporter->sent + 1, (long long)exporter->records);
}

static void on_sent(void *context, const value_t *report, const char *failure)
{
    struct exporter *exporter = context;
    AUTO_WRITER cursors = {0};
    if (failure) {
        fail(exporter, failure);
        return;
    }
    report_rejections(exporter, field_bytes(report, "detail"));
    write_map(&cursors);
    put_text(&cursors, "collector", exporter->collector);
    put_int(&cursors, "records", exporter->records);
    put_int(&cursors, "checkpoints", exporter->checkpoints);
    store_submit(exporter->task.gateway->store, STORE_EXPORT_SETTLE, &cursors, on_settled, exporter);
}

static void send_batch(void *context)
{
    struct exporter *exporter = context;
    struct gateway *gateway = exporter->task.gateway;
    const value_t *declared = declaration_of(exporter);
    AUTO_BUFFER body = exporter->body;
    exporter->body = (struct buffer){0};
    exporter->sent = exporter->batch_follows;
    if (body.size == 0 || !declared) {
        task_done(&exporter->task);
        return;
    }
    AUTO_FREE char *job = string_format("collector/%s", exporter->collector);
    AUTO_WRITER order = {0};
    write_map(&order);
    put_text(&order, "action", job);
    put_fields(&order, declared, "environment", "hosts", "leases", NULL);
    revision_put_authorities(gateway->revision, field(declared, "hosts"), &order);
    put_binary(&order, "attachment", buffer_span(&body));
    daemon_request_send(gateway, writer_finish(&order), span_of(""), on_sent, exporter);
}

static void format_batch(void *context)
{
    struct exporter *exporter = context;
    AUTO_DOCUMENT decoded = {0};
    const value_t *batch = &decoded.root;
    struct error ignored;
    document_decode(&decoded, buffer_span(&exporter->batch), &ignored);
    buffer_free(&exporter->batch);
    exporter->batch_follows = field_int(batch, "sent", 0);
    exporter->records = field_int(batch, "records", 0);
    exporter->checkpoints = field_int(batch, "checkpoints", 0);
    if (value_count(field(batch, "items")) > 0)
        otlp_request(field(batch, "items"), field_text(batch, "chain"), &exporter->body);
}

static void on_taken(void *context, struct buffer *batch, const struct store_error *error)
{
    struct exporter *exporter = context;
    if (error) {
        fail(exporter, error->message);
        return;
    }
    exporter->batch = *batch;
    *batch = (struct buffer){0};
    offload(exporter->task.gateway, POOL_LANE, exporter->batch.size,
            (struct work){format_batch, send_batch, exporter});
}

static void take_batch(void *context)
{
    struct exporter *exporter = context;
    AUTO_WRITER input = {0};
    if (exporter->task.gateway->stopping) {
        task_done(&exporter->task);
        return;
    }
    write_map(&input);
    put_text(&input, "collector", exporter->collector);
    put_int(&input, "limit", exporter->limit);
    store_submit_encoded(exporter->task.gateway->store, STORE_EXPORT_TAKE, &input, on_taken, exporter);
}

static struct exporter *exporter_for(struct gateway *gateway, const char *collector)
{
    static const struct task_type type = {take_batch, SECOND_MS / 2, 30 * SECOND_MS};
    struct exporter *exporter;
    LIST_FOREACH (exporter, &gateway->audit_export->exporters, link) {
        if (strcmp(exporter->collector, collector) == 0)
            return exporter;
    }
    exporter = memory_new(sizeof *exporter);
    *exporter = (struct exporter){.collector = string_copy(collector), .limit = MOST_RECORDS};
    task_init(&exporter->task, gateway, &type, exporter);
    LIST_INSERT_HEAD(&gateway->audit_export->exporters, exporter, link);
    return exporter;
}

static void wake_exporters(void *context, const struct gateway_event *event)
{
    (void)event;
    struct gateway *gateway = context;
    const value_t *declared = gateway->revision->collectors;
    for (size_t i = 0; i < value_count(declared); i++)
        task_wake(&exporter_for(gateway, value_bytes(value_key_at(declared, i)).data)->task);
    for (struct exporter *exporter = LIST_FIRST(&gateway->audit_export->exporters), *next; exporter;
         exporter = next) {
        next = LIST_NEXT(exporter, link);
        if (exporter->task.is_running || declaration_of(exporter))
            continue;
        LIST_REMOVE(exporter, link);
        task_end(&exporter->task);
        free(exporter->collector);
        free(exporter);
    }
}

void audit_export_start(struct gateway *gateway)
{
    gateway->audit_export = memory_new(sizeof *gateway->audit_export);
    events_subscribe(gateway, EVENT_STORE_MEASURED, wake_exporters, gateway);
}

bool audit_export_is_failing(const struct gateway *gateway)
{
    const struct exporter *exporter;
    bool is_failing = false;
    LIST_FOREACH (exporter, &gateway->audit_export->exporters, link)
        is_failing |= exporter->task.failures > 0;
    return is_failing;
}

int64_t audit_export_backlog(const struct gateway *gateway)
{
    const struct exporter *exporter;
    int64_t slowest = gateway->health.records;
    LIST_FOREACH (exporter, &gateway->audit_export->exporters, link)
        slowest = exporter->sent < slowest ? exporter->sent : slowest;
    return gateway->health.records - slowest;
}
