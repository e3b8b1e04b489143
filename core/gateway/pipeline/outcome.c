#include "gateway/pipeline/outcome.h"

#include "base/clock.h"
#include "gateway/jobs/diff.h"
#include "gateway/jobs/http.h"

const char *outcome_decision(const struct action *action)
{
    return !action->ending.status ? "allow" : strcmp(action->ending.status, "pending") == 0 ? "ask" : "deny";
}

static void put_ending(const struct action *action, struct writer *writer)
{
    put_text(writer, "status", action->ending.status);
    put_text(writer, "code", action->ending.code);
}

void outcome_bare_result(struct action *action)
{
    struct writer *result = &action->result;
    writer_free(result);
    write_map(result);
    if (action->only_decides) {
        put_text(result, "decision", outcome_decision(action));
        put_text(result, "code", action->ending.code);
    } else {
        put_ending(action, result);
    }
    put_text(result, "message", action->ending.message);
    put_fields(result, &action->shortfall.root, "retry_after", NULL);
}

static void put_output(struct action *action, struct writer *result)
{
    bool truncated = false;
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        if (!action->shaper)
            put_string(result, stream_names[i], excerpt_finish(&action->output[i]));
        truncated |= excerpt_is_cut(&action->output[i]);
    }
    put_bool(result, "truncated", truncated);
    put_encoded(result, "artifacts", writer_finish(&action->artifacts));
    if (action->artifacts_skipped.bytes.size > 0)
        put_encoded(result, "artifacts_skipped", writer_finish(&action->artifacts_skipped));
}

static void put_response(struct action *action, struct writer *result)
{
    if (!action->shaper)
        put_encoded(result, "result", writer_finish(&action->response));
    put_fields(result, &action->report.root, "truncated", NULL);
}

static void put_applied(struct action *action, struct writer *result)
{
    if (strcmp(action->ending.status, "ok") != 0)
        return;
    put_map(result, "result");
    put_text(result, "change", action_change_id(action));
    put_fields(result, action_job(action), "workspace", NULL);
    write_end(result);
}

/* What is remembered must be erasable, so it goes to the agent and into no evidence. */
static void put_memory_result(struct action *action, struct writer *outcome)
{
    write_map(outcome);
    put_ending(action, outcome);
    put_bool(outcome, "withheld", true);
    action->outcome.result = writer_finish(outcome);
    put_response(action, &action->result);
    if (field(&action->request.root, "parent"))
        action->outcome.unrecorded = writer_finish(&action->result);
}

static void put_labels(struct action *action)
{
    screen_tally_labels(&action->tally, &action->encoded.labels);
    /* The caller's own session may be over by now, while its family goes on with what it has learnt. */
    action->outcome.session = *action->caller.family ? action->caller.family : action->caller.session;
    action->outcome.labels = buffer_span(&action->encoded.labels);
}

void outcome_write(struct action *action)
{
    bool withheld = action->output_blocked || strcmp(action->ending.status, "unknown") == 0;
    outcome_bare_result(action);
    if (action->run.has_exit_code)
        put_int(&action->result, "exit_code", action->run.exit_code);
    if (action_is_kind(action, "apply"))
        put_applied(action, &action->result);
    else if (action->artifacts.bytes.size > 0 && !withheld)
        put_output(action, &action->result);
    if (!withheld)
        proposal_put_for_agent(action, &action->result);
    bool is_memory = action_is_kind(action, "memory") && action->response.bytes.size > 0 && !withheld;
    if (action->response.bytes.size > 0 && !withheld && !is_memory)
        put_response(action, &action->result);
    if (!withheld)
        put_all_fields(&action->result, &action->shaped.root);
    traffic_put_refusals(action, &action->result);
    action_forget_encoded(action);
    action->outcome = (struct outcome){.id = action->id,
                                       .agent = action->caller.agent,
                                       .status = action_status_parse(action->ending.status),
                                       .keeps_artifacts = !withheld};
    if (is_memory)
        put_memory_result(action, &action->encoded.result);
    else
        action->outcome.result = writer_finish(&action->result);
    if (!withheld)
        proposal_put_for_store(action, &action->encoded.proposal);
    traffic_put_ledger(action, &action->encoded.network);
    action->outcome.network = writer_finish(&action->encoded.network);
    put_labels(action);
    struct writer *outcome = &action->encoded.record;
    write_map(outcome);
    put_text(outcome, "agent", action->caller.agent);
    put_fields(outcome, &action->request.root, "capability", NULL);
    put_ending(action, outcome);
    if (action->run.has_exit_code)
        put_int(outcome, "exit_code", action->run.exit_code);
    put_text(outcome, "platform", action->run.platform);
    if (action->started_ms) {
        put_int(outcome, "queued_ms", action->started_ms - action->admitted_ms);
        put_int(outcome, "duration_ms", clock_steady_ms() - action->started_ms);
    }
    traffic_put_summary(action, outcome);
    write_text(outcome, "redactions");
    screen_tally_write(&action->tally, outcome);
    action->outcome.record = writer_finish(outcome);
}

void outcome_reply(struct action *action, const value_t *receipt, struct writer *reply)
{
    AUTO_DOCUMENT result = {0};
    writer_decode(&action->result, &result);
    write_map(reply);
    put_text(reply, "id", action->id);
    put_all_fields(reply, &result.root);
    put_value(reply, "receipt", receipt);
}
