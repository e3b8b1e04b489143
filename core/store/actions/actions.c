/* The operations that record actions: from decision to outcome. */
#include "store/engine/operations.h"

#include "base/clock.h"
#include "base/memory.h"
#include "store/accounts/sessions.h"
#include "store/actions/actions.h"
#include "store/actions/approvals.h"
#include "store/actions/quotas.h"
#include "store/actions/stops.h"
#include "store/actions/workflows.h"
#include "store/audit/evidence.h"
#include "store/audit/retention.h"
#include "store/engine/space.h"

#define KEY_LIFETIME_MS (SECOND_MS * 3600 * 24)

struct stored_action {
    int64_t number;
    struct digest key;
};

static void put_digest(struct database *database, const struct stored_action *action, const char *name,
                       struct writer *data)
{
    struct digest digest = payload_digest(database, action->number, name, &action->key);
    put_text(data, name, digest_hex(&digest).text);
}

/* Returns its digest. */
static struct digest put_payload(struct database *database, const struct stored_action *action,
                                 const char *name, const value_t *content)
{
    AUTO_WRITER bytes = {0};
    write_value(&bytes, content);
    payload_put(database, action->number, name, 0, writer_finish(&bytes));
    return crypto_mac(&action->key, writer_finish(&bytes));
}

/* Starts a record's data, and leaves its map of payload digests open. */
static void begin_data(struct writer *data, const value_t *input, struct span used)
{
    write_map(data);
    put_text(data, "action", field_text(input, "id"));
    put_all_fields(data, field(input, "data"));
    if (used.size > 0)
        put_encoded(data, "used", used);
    put_map(data, "payloads");
}

/* Returns true if the key is taken, and then says by what. */
static bool find_key(struct database *database, const value_t *input, struct writer *output)
{
    /* A few at a time keeps the table small without a long transaction. A running action keeps its key. */
    database_run(
        database,
        "DELETE FROM idempotency_keys WHERE action IN (SELECT action FROM idempotency_keys JOIN actions "
        "ON number = action WHERE expires < ? AND outcome IS NOT NULL LIMIT 8)",
        "i", clock_wall_ms());
    if (field_true(input, "key_ends_with_action"))
        database_run(database,
                     "DELETE FROM idempotency_keys WHERE agent = ? AND key = ? AND "
                     "(SELECT outcome FROM actions WHERE number = action) IS NOT NULL",
                     "tb", field_text(input, "agent"), field_bytes(input, "key"));
    AUTO_QUERY claim =
        query_begin(database,
                    "SELECT id, request, session FROM idempotency_keys JOIN actions ON number = action "
                    "WHERE agent = ? AND key = ?",
                    "tb", field_text(input, "agent"), field_bytes(input, "key"));
    if (!query_next(&claim))
        return false;
    /* Of an erased request, only the session is left to compare. */
    if (query_bytes(&claim, 1).size == 0
            ? field_is(input, "session", query_text(&claim, 2))
            : span_equal(query_bytes(&claim, 1), field_bytes(input, "fingerprint")))
        put_text(output, "existing", query_text(&claim, 0));
    else
        put_bool(output, "conflict", true);
    return true;
}

static void claim_key(struct database *database, const value_t *input, int64_t number)
{
    database_run(database, "INSERT INTO idempotency_keys VALUES (?, ?, ?, ?, ?)", "tbbii",
                 field_text(input, "agent"), field_bytes(input, "key"), field_bytes(input, "fingerprint"),
                 number, clock_wall_ms() + KEY_LIFETIME_MS);
}

void actions_renew_key(struct database *database, int64_t number)
{
    database_run(database, "UPDATE idempotency_keys SET expires = ? WHERE action = ?", "ii",
                 clock_wall_ms() + KEY_LIFETIME_MS, number);
}

void actions_start(struct database *database, const value_t *input, int64_t number, struct writer *output)
{
    const value_t *labels = field(input, "labels");
    AUTO_BUFFER names = {0};
    for (size_t i = 0; i < value_count(labels); i++)
        buffer_format(&names, "%s ", value_bytes(value_key_at(labels, i)).data);
    if (names.size > field_bytes(field(input, "standing"), "labels").size) {
        sessions_add_labels(database, field_text(input, "session"), buffer_span(&names));
        sessions_put_standing(database, field_text(input, "session"), output);
    }
    workflows_open(database, input, number);
    quotas_charge(database, field(input, "quotas"), number);
    /* To the second, so that a burst of calls rewrites the row once. */
    database_run(database,
                 "INSERT INTO last_uses VALUES (?1, ?2) ON CONFLICT DO UPDATE SET time = ?2 WHERE time <> ?2",
                 "ti", field_text(field(input, "data"), "capability"),
                 clock_wall_ms() / SECOND_MS * SECOND_MS);
}

void operation_admit(struct database *database, const value_t *input, struct writer *output)
{
    if ((field(input, "key") && find_key(database, input, output)) || !room_require(database) ||
        sessions_refuse(database, input, output) ||
        (field_true(input, "heeds_stops") &&
         (stops_refuse(database, input, output) || workflows_refuse(database, input, output))) ||
        (field(input, "pending") && !approvals_have_room(database, input, output)))
        return;
    AUTO_WRITER used = {0};
    if (field(input, "quotas") && !quotas_check(database, field(input, "quotas"), &used, output)) {
        put_encoded(output, "used", writer_finish(&used));
        return;
    }
    const value_t *result = field(input, "result");
    struct stored_action action = {evidence_head(database) + 1, crypto_random_key()};
    int64_t retain_ms = (int64_t)(value_number(field(field(input, "data"), "retain"), 0) * SECOND_MS);
    AUTO_WRITER data = {0};
    begin_data(&data, input, writer_finish(&used));
    static const char *const payloads[] = {"request", "result"};
    for (size_t i = 0; i < (result ? 2 : 1); i++) {
        struct digest digest = put_payload(database, &action, payloads[i], field(input, payloads[i]));
        put_text(&data, payloads[i], digest_hex(&digest).text);
    }
    evidence_append(database, "decision", writer_finish(&data));
    database_run(
        database,
        "INSERT INTO actions SELECT ?, ?, ?, chain, epoch, nullif(?, 0), ?, nullif(?, 0), NULL FROM node",
        "ittibi", action.number, field_text(input, "id"), field_text(input, "session"),
        result ? action.number : 0, digest_span(&action.key), retain_ms ? retention_deadline(retain_ms) : 0);
    if (!result && field(input, "key"))
        claim_key(database, input, action.number);
    if (field(input, "pending"))
        approvals_open(database, input, action.number, output);
    else if (!result)
        actions_start(database, input, action.number, output);
    workflows_add_step(database, input, action.number);
    evidence_put_receipt(database, action.number, output);
}

static struct stored_action running_action(struct database *database, const char *id)
{
    struct stored_action action = {0};
    AUTO_QUERY row = query_begin(
        database, "SELECT number, payload_key FROM actions WHERE id = ? AND outcome IS NULL", "t", id);
    if (query_next(&row) && digest_from(&action.key, query_bytes(&row, 1)))
        action.number = query_int(&row, 0);
    else
        database_fail(database, "the action %s is not running", id);
    return action;
}

static void put_parts(struct database *database, const struct stored_action *action, const value_t *parts)
{
    for (size_t i = 0; i < value_count(parts); i++) {
        const value_t *part = value_at(parts, i);
        AUTO_FREE char *name = string_format("artifact/%s", field_text_or(part, "name", ""));
        payload_put(database, action->number, name, field_int(part, "part", 0), field_bytes(part, "data"));
    }
}

void operation_store_parts(struct database *database, const value_t *input, struct writer *output)
{
    (void)output;
    struct stored_action action = running_action(database, field_text(input, "id"));
    put_parts(database, &action, field(input, "parts"));
}

void operation_finish(struct database *database, const value_t *input, struct writer *output)
{
    const value_t *result = field(input, "result");
    struct stored_action action = running_action(database, field_text(input, "id"));
    if (field_true(input, "discard_parts"))
        database_run(database, "DELETE FROM payloads WHERE action = ? AND name <> 'request'", "i",
                     action.number);
    put_payload(database, &action, "result", result);
    if (field(input, "network"))
        put_payload(database, &action, "network", field(input, "network"));
    if (field(input, "change")) {
        payload_put(database, action.number, "change", 0, field_bytes(input, "change"));
        put_payload(database, &action, "proposal", field(input, "proposal"));
    }

    AUTO_WRITER data = {0};
    begin_data(&data, input, span_of(""));
    AUTO_QUERY names =
        query_begin(database, "SELECT name FROM payloads WHERE action = ? AND part = 0 AND name <> 'request'",
                    "i", action.number);
    while (query_next(&names))
        put_digest(database, &action, query_text(&names, 0), &data);
    int64_t seq = evidence_append(database, "outcome", writer_finish(&data));
    database_run(database, "UPDATE actions SET outcome = ? WHERE number = ?", "ii", seq, action.number);
    quotas_release(database, action.number);
    approvals_forget(database, action.number);
    workflows_note_end(database, input, action.number);
    if (field(input, "labels"))
        sessions_add_labels(database, field_text(input, "session"), field_bytes(input, "labels"));
    /* It was denied while it waited, and never ran. */
    if (field_is(result, "status", "denied"))
        database_run(database, "DELETE FROM idempotency_keys WHERE action = ?", "i", action.number);
    evidence_put_receipt(database, seq, output);
}

void actions_end_unrun(struct database *database, const char *id, const char *status, const char *code,
                       const char *message)
{
    AUTO_QUERY row = query_begin(
        database, "SELECT record FROM actions JOIN evidence ON seq = number WHERE id = ?", "t", id);
    AUTO_DOCUMENT decision = {0};
    struct error ignored;
    if (query_next(&row))
        document_decode(&decision, query_bytes(&row, 0), &ignored);
    query_end(&row);
    AUTO_WRITER outcome = {0};
    write_map(&outcome);
    put_text(&outcome, "id", id);
    put_bool(&outcome, "discard_parts", true);
    put_map(&outcome, "data");
    put_fields(&outcome, field(&decision.root, "data"), "agent", "capability", NULL);
    put_text(&outcome, "status", status);
    put_text(&outcome, "code", code);
    write_end(&outcome);
    put_map(&outcome, "result");
    put_text(&outcome, "status", status);
    put_text(&outcome, "code", code);
    put_text(&outcome, "message", message);
    AUTO_FREE char *step = workflows_latest_step(database, id);
    if (step) {
        put_map(&outcome, "result");
        workflows_put_steps(database, id, false, &outcome);
    }
    AUTO_DOCUMENT input = {0};
    AUTO_WRITER receipt = {0};
    writer_decode(&outcome, &input);
    operation_finish(database, &input.root, &receipt);
}

bool actions_end_as_unknown(struct database *database, const char *id, bool even_waiting)
{
    AUTO_QUERY running =
        query_begin(database,
                    "SELECT id FROM actions WHERE outcome IS NULL AND chain = ?1 AND (?2 IS NULL OR id = ?2) "
                    "AND (?3 OR number NOT IN (SELECT action FROM approvals UNION ALL SELECT action FROM "
                    "workflows)) LIMIT 1",
                    "tti", database->chain, id, (int64_t)even_waiting);
    AUTO_FREE char *found = query_take_text(&running);
    if (found)
        actions_end_unrun(database, found, "unknown", "interrupted",
                          "The outcome was never recorded, so the job may or may not have run.");
    return found != NULL;
}

void operation_abandon(struct database *database, const value_t *input, struct writer *output)
{
    (void)output;
    actions_end_as_unknown(database, field_text_or(input, "id", ""), false);
}
