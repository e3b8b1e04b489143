#include "gateway/pipeline/admission.h"

#include "base/clock.h"
#include "crypto/value_hash.h"
#include "gateway/pipeline/approval_terms.h"
#include "gateway/pipeline/outcome.h"
#include "gateway/tasks/workflows.h"

/* A request is screened in one piece while every other waits. What this leaves over is stored as withheld. */
#define REQUEST_SCREENING_BUDGET_US 25000

void records_question(const struct action *action, struct writer *question)
{
    write_map(question);
    caller_put(&action->caller, question);
    put_fields(question, &action->request.root, "capability", "args", "key", "asked_at", "parent",
               "is_profile", "is_pin", NULL);
    put_value(question, "standing", value_count(&action->standing.root) > 0 ? &action->standing.root : NULL);
    put_value(question, "references", action->references.zone ? &action->references.root : NULL);
    put_int(question, "time", action->received_wall_ms / SECOND_MS);
}

void records_put_authorities(const value_t *hosts, const value_t *authorities, struct writer *body)
{
    put_map(body, "authorities");
    for (size_t i = 0; i < value_count(authorities); i++) {
        const char *path = value_bytes(value_key_at(authorities, i)).data;
        bool is_used = false;
        for (size_t host = 0; host < value_count(hosts); host++)
            is_used |= field_is(value_at(hosts, host), "ca", path);
        put_value(body, path, is_used ? value_at(authorities, i) : NULL);
    }
    write_end(body);
}

void records_envelope(struct action *action, const value_t *authorities)
{
    struct writer *body = &action->envelope;
    /* The envelope's digest is evidence for good. The salt keeps it from confirming a guess at the job. */
    struct digest salt = crypto_random_key();
    write_map(body);
    put_text(body, "action", action->id);
    put_binary(body, "salt", digest_span(&salt));
    caller_put(&action->caller, body);
    put_text(body, "revision", action->revision);
    put_fields(body, &action->request.root, "capability", "intent", NULL);
    put_fields(body, action->decision, "effect", "target", "labels", "rules", "job", "workspaces", "hosts",
               "leases", "deliveries", "change_digest", NULL);
    put_value(body, "approvals", action->approvals.zone ? &action->approvals.root : NULL);
    if (field(action->decision, "hosts"))
        records_put_authorities(field(action->decision, "hosts"), authorities, body);
    writer_finish(body);
}

/* Returns whether screening changed the field. */
static bool put_screened(struct screen_tally *tally, struct writer *writer, const value_t *map,
                         const char *key)
{
    if (!field(map, key))
        return false;
    write_text(writer, key);
    return screen_value(tally, field(map, key), writer);
}

static void put_decision(const struct action *action, struct screen_tally *tally, struct writer *data)
{
    static const char *const methods[] = {[ORIGIN_AGENT] = "call",
                                          [ORIGIN_ROLLBACK] = "rollback",
                                          [ORIGIN_PROFILE] = "run",
                                          [ORIGIN_PIN] = "pin"};
    put_text(data, "method", action->only_decides ? "decide" : methods[action->origin]);
    put_fields(data, &action->request.root, "parent", NULL);
    caller_put(&action->caller, data);
    put_screened(tally, data, &action->request.root, "capability");
    put_screened(tally, data, &action->request.root, "correlation_id");
    put_screened(tally, data, action->decision, "target");
    put_text(data, "decision", outcome_decision(action));
    put_fields(data, &action->shortfall.root, "used", NULL);
    put_text(data, "code", action->ending.code);
    put_text(data, "revision", action->revision);
    put_fields(data, action->decision, "effect", "rules", "retain", NULL);
    put_int(data, "decide_ms", action->decided_ms - action->received_ms);
    if (!action->ending.status && !action->only_decides)
        records_put_walls(action, data);
}

void records_put_walls(const struct action *action, struct writer *data)
{
    struct digest envelope = crypto_hash(buffer_span(&action->envelope.bytes));
    const value_t *walls = &action->gateway->walls.root;
    put_text(data, "envelope", digest_hex(&envelope).text);
    if (!action_runs_command(action))
        return;
    put_text(data, "limits_by", field_int(walls, "cgroup", 0) ? "cgroup" : "watchdog");
    put_bool(data, "landlock",
             field_true(walls, "landlock") && !field_is(action_job(action), "isolation", "gvisor"));
    put_fields(data, action_job(action), "isolation", "image", NULL);
}

/* What the policy and the counters said, which a replay is held against. The daemon may have denied the
 * call for reasons of its own. */
static void put_verdict(const struct action *action, struct writer *request)
{
    put_map(request, "verdict");
    if (action->decision && !action->shortfall.zone) {
        put_fields(request, action->decision, "decision", "code", NULL);
    } else {
        put_text(request, "decision", "deny");
        put_text(request, "code", action->decision ? "quota_exceeded" : "policy_error");
    }
    write_end(request);
}

/* Of a confidential call, only which steps it has or where in memory it goes. Returns whether anything is
 * left out or masked. */
static bool put_job(const struct action *action, struct screen_tally *tally, struct writer *request)
{
    const value_t *memory = field(action_job(action), "memory");
    if (!action->is_confidential)
        return put_screened(tally, request, action->decision, "job");
    put_map(request, "job");
    put_fields(request, action_job(action), "kind", "limits", NULL);
    put_array(request, "steps");
    for (size_t i = 0; i < value_count(field(action_job(action), "steps")); i++) {
        write_map(request);
        put_fields(request, value_at(field(action_job(action), "steps"), i), "name", "capability", NULL);
        write_end(request);
    }
    write_end(request);
    put_map(request, "memory");
    put_fields(request, memory, "op", "namespace", "ttl", NULL);
    put_screened(tally, request, memory, "key");
    write_end(request);
    write_end(request);
    return true;
}

/* An agent may put a secret in its arguments, so they are screened like output. */
static void put_request(const struct action *action, struct screen_tally *tally, struct writer *request)
{
    put_int(request, "time", action->received_wall_ms / SECOND_MS);

    bool redacted = action->is_confidential || put_screened(tally, request, &action->request.root, "args");
    put_value(request, "standing", value_count(&action->standing.root) > 0 ? &action->standing.root : NULL);
    redacted |= put_screened(tally, request, &action->request.root, "key");
    redacted |= put_screened(tally, request, &action->request.root, "capability");
    if (action->references.zone) {
        write_text(request, "references");
        redacted |= screen_value(tally, &action->references.root, request);
    }
    put_bool(request, "redacted", redacted);
    put_verdict(action, request);
    bool hides_intent = put_screened(tally, request, &action->request.root, "intent");
    bool hides_job = put_job(action, tally, request);
    if (redacted || hides_intent || hides_job)
        put_bool(request, "withheld", true);
    /* With clean arguments, what is masked in a job is the policy's own text. The digest lets replay see it
     * change. */
    if (hides_job && !redacted) {
        struct digest job = value_hash(field(action->decision, "job"));
        put_binary(request, "job_digest", digest_span(&job));
    }
    put_fields(request, action->decision, "workspaces", "hosts", "labels", "terms", "change_digest", NULL);
    put_text(request, "change", action_change_id(action));
    if (action->policy_failure) {
        AUTO_BUFFER failure = {0};
        struct error ignored;
        if (screen_text(tally, span_of(action->policy_failure), &failure, &ignored) == 0)
            put_string(request, "policy_failure", buffer_span(&failure));
    }
    write_text(request, "redactions");
    screen_tally_write(tally, request);
}

/* Two requests with one key are the same if this is. */
static struct digest fingerprint(const struct action *action)
{
    const value_t *args = field(&action->request.root, "args");
    AUTO_WRITER request = {0};
    write_array(&request);
    write_text(&request, action->caller.session);
    write_canonical(&request, field(&action->request.root, "capability"));
    write_canonical(&request, value_count(args) ? args : &(value_t){.type = MSGPACK_OBJECT_MAP});
    return crypto_hash(writer_finish(&request));
}

void records_begin_admission(struct action *action)
{
    action_forget_encoded(action);
    action->admission = (struct admission){.id = action->id,
                                           .agent = action->caller.agent,
                                           .session = action->caller.session,
                                           .capability = field_text(&action->request.root, "capability"),
                                           .session_state = {field_text(&action->standing.root, "labels"),
                                                             field_text(&action->standing.root, "grants")}};
    workflow_put_admission(action);
}

void records_admission(struct action *action, bool is_first_try)
{
    struct admission *admission = &action->admission;
    AUTO_TALLY tally;
    screen_tally_begin_like(&tally, &action->tally);
    tally.keeps_invisible = true;
    tally.has_pseudonyms = false;
    tally.budget_us = REQUEST_SCREENING_BUDGET_US;
    records_begin_admission(action);
    write_map(&action->encoded.record);
    put_decision(action, &tally, &action->encoded.record);
    admission->record = writer_finish(&action->encoded.record);
    write_map(&action->encoded.request);
    put_request(action, &tally, &action->encoded.request);
    admission->request = writer_finish(&action->encoded.request);
    admission->retain_ms = (int64_t)(value_number(field(action->decision, "retain"), 0) * SECOND_MS);
    admission->ignores_stops = true;
    if (is_first_try && action->decision && !field_is(action->decision, "decision", "deny")) {
        admission->quotas = field(action->decision, "quotas");
        admission->labels = field(action->decision, "labels");
        admission->ignores_stops = action->origin == ORIGIN_ROLLBACK;
    }
    admission->ignores_session_state =
        !is_first_try || action->origin == ORIGIN_ROLLBACK || action->origin == ORIGIN_PIN;
    if (is_first_try && !action->only_decides && field(&action->request.root, "key")) {
        admission->key.is_given = true;
        admission->key.hash = crypto_hash(field_bytes(&action->request.root, "key"));
        admission->key.fingerprint = fingerprint(action);
    } else if (is_first_try && action_is_pending(action) && field_true(&action->request.root, "joins")) {
        /* No agent's key hashes to this, since what the fingerprint hashes is not UTF-8. */
        admission->key.is_given = admission->key.ends_with_action = true;
        admission->key.hash = admission->key.fingerprint = fingerprint(action);
    }
    if (action_is_pending(action)) {
        asking_put_pending(action);
    } else if (action->ending.status || action->only_decides) {
        outcome_bare_result(action);
        admission->result = writer_finish(&action->result);
    }
}
