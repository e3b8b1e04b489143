/* The operations that read what was recorded. */
#include "store/operations.h"

#include "base/clock.h"
#include "base/memory.h"
#include "store/approvals.h"
#include "store/evidence.h"
#include "store/leases.h"
#include "store/workflows.h"

#define LOG_PAGE_RECORDS ((int64_t)500)
#define LOG_PAGE_SIZE (4 * MIB)

struct found_action {
    int64_t number;
    /* 0 while it runs. */
    int64_t outcome;
};

/* With a session, another session's action is not found. */
static bool find_action(struct database *database, const char *id, const char *session,
                        struct found_action *action)
{
    AUTO_QUERY row = query_begin(
        database, "SELECT number, outcome FROM actions WHERE id = ?1 AND (?2 IS NULL OR session = ?2)", "tt",
        id, session);
    if (!query_next(&row))
        return false;
    *action = (struct found_action){query_int(&row, 0), query_int(&row, 1)};
    return true;
}

static void put_waiting(struct database *database, const char *id, struct writer *output)
{
    AUTO_WAITING waiting = {0};
    /* A workflow is pending while its step is. */
    AUTO_FREE char *step = workflows_latest_step(database, id);
    bool waits = approvals_find(database, step ? step : id, &waiting),
         is_pending = waits && !waiting.is_approved;
    put_text(output, "status", is_pending ? "pending" : waits || step ? "running" : NULL);
    if (!is_pending)
        return;
    put_text(output, "step", step);
    put_fields(output, &waiting.terms.root, "code", "message", NULL);
    put_int(output, "expires", waiting.expires / SECOND_MS);
}

void operation_action(struct database *database, const value_t *input, struct writer *output)
{
    struct found_action action;
    if (!find_action(database, field_text(input, "id"), field_text_or(input, "session", ""), &action))
        return;
    AUTO_DOCUMENT result = {0};
    payload_get(database, action.number, "result", &result);
    /* A question asked with `decide` has a decision and no status, and is no action. */
    if (field(&result.root, "decision"))
        return;
    put_fields(output, input, "id", NULL);
    put_all_fields(output, &result.root);
    if (!action.outcome)
        put_waiting(database, field_text(input, "id"), output);
    evidence_put_receipt(database, action.outcome ? action.outcome : action.number, output);
}

void operation_artifact(struct database *database, const value_t *input, struct writer *output)
{
    struct found_action action;
    if (!find_action(database, field_text(input, "id"), field_text_or(input, "session", ""), &action) ||
        !action.outcome)
        return;
    AUTO_FREE char *name = string_format("artifact/%s", field_text_or(input, "name", ""));
    AUTO_QUERY last = query_begin(
        database,
        "SELECT part, length(data) FROM payloads WHERE action = ? AND name = ? ORDER BY part DESC LIMIT 1",
        "it", action.number, name);
    if (!query_next(&last))
        return;
    size_t size = (size_t)query_int(&last, 0) * STORE_PART_SIZE + (size_t)query_int(&last, 1);
    size_t offset = (size_t)field_int(input, "offset", 0), length = (size_t)field_int(input, "length", 0);
    AUTO_QUERY parts = query_begin(
        database, "SELECT data FROM payloads WHERE action = ? AND name = ? AND part >= ? ORDER BY part",
        "iti", action.number, name, (int64_t)(offset / STORE_PART_SIZE));
    AUTO_BUFFER data = {0};
    for (size_t skipped = offset % STORE_PART_SIZE; data.size < length && query_next(&parts); skipped = 0)
        buffer_add(&data, span_slice(query_bytes(&parts, 0), skipped, length - data.size));
    put_binary(output, "data", buffer_span(&data));
    put_bool(output, "eof", offset + data.size >= size);
}

void operation_log(struct database *database, const value_t *input, struct writer *output)
{
    AUTO_QUERY page = query_begin(database,
                                  "SELECT seq FROM evidence WHERE seq > max(?, (SELECT max(seq) FROM "
                                  "evidence) - ?) ORDER BY seq LIMIT ?",
                                  "iii", field_int(input, "after", 0), field_int(input, "last", INT64_MAX),
                                  LOG_PAGE_RECORDS);
    put_array(output, "records");
    while (output->bytes.size < LOG_PAGE_SIZE && query_next(&page))
        evidence_write_record(database, query_int(&page, 0), output);
}

static void put_stored_payload(struct database *database, int64_t action, const char *name,
                               struct writer *output)
{
    AUTO_DOCUMENT payload = {0};
    payload_get(database, action, name, &payload);
    put_value(output, name, payload.zone ? &payload.root : NULL);
}

void operation_show(struct database *database, const value_t *input, struct writer *output)
{
    struct found_action action;
    if (!find_action(database, field_text(input, "id"), NULL, &action)) {
        database_fail(database, "there is no action with this id; `lunette log` lists them");
        return;
    }
    put_fields(output, input, "id", NULL);
    write_text(output, "decision");
    evidence_write_record(database, action.number, output);
    if (action.outcome > action.number) {
        write_text(output, "outcome");
        evidence_write_record(database, action.outcome, output);
    }
    put_stored_payload(database, action.number, "request", output);
    put_stored_payload(database, action.number, "result", output);
    put_stored_payload(database, action.number, "network", output);
    leases_put_of_action(database, action.number, output);
    workflows_put_steps(database, field_text(input, "id"), false, output);
    AUTO_QUERY approvals = query_begin(
        database, "SELECT seq FROM approval_records WHERE action = ? ORDER BY seq", "i", action.number);
    put_array(output, "approvals");
    while (query_next(&approvals))
        evidence_write_record(database, query_int(&approvals, 0), output);
    write_end(output);
    put_waiting(database, field_text(input, "id"), output);
}
