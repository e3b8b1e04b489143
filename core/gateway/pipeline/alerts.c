#include "gateway/pipeline/alerts.h"

#include "base/log.h"
#include "gateway/api/sessions.h"
#include "gateway/pipeline/notices.h"
#include "gateway/workers/policy.h"

#include <string.h>

static void on_counted(void *context, const value_t *output, const struct store_error *failure)
{
    struct action *action = context;
    const value_t *raised = field(output, "raised");
    if (failure)
        log_line("warning: action %s is not counted for alerts: %s", action->id,
                 store_error_message(failure));
    for (size_t i = 0; i < value_count(raised); i++) {
        const value_t *alert = value_at(raised, i);
        log_line("alert \"%s\": agent %s, action %s%s", field_text_or(alert, "alert", ""),
                 action->caller.agent, action->id,
                 field_true(alert, "stop") ? "; its session is stopped" : "");
        notifying_of_alert(action, alert, i);
    }
    sessions_heed(action->gateway, output);
    action->next_stage(action);
}

static void on_matched(void *context, struct revision *revision, struct message *reply)
{
    struct action *action = context;
    const value_t *answer = reply->kind == MESSAGE_REPLY ? reply->body : NULL;
    AUTO_WRITER input = {0};
    if (!answer || field(answer, "problem"))
        revision_log_failure(revision, action->id,
                             answer ? field_bytes(answer, "problem").data : reply->name);
    if (value_count(field(answer, "alerts")) == 0) {
        action->next_stage(action);
        return;
    }
    write_map(&input);
    put_text(&input, "id", action->id);
    caller_put(&action->caller, &input);
    put_fields(&input, answer, "alerts", NULL);
    store_submit(action->gateway->store, STORE_ALERTS_COUNT, &input, on_counted, action);
}

static int64_t count_refusals(const value_t *ledger)
{
    int64_t count = 0;
    for (size_t i = 0; i < value_count(ledger); i++)
        count += field_is(value_at(ledger, i), "decision", "deny")
                     ? field_int(value_at(ledger, i), "count", 0)
                     : 0;
    return count;
}

void alerts_weigh(struct action *action, void (*done)(struct action *action))
{
    AUTO_WRITER tally = {0};
    AUTO_WRITER event = {0};
    AUTO_DOCUMENT redactions = {0};
    bool is_denied = action->ending.code && strcmp(action->ending.status, "denied") == 0 &&
                     strcmp(action->ending.code, "stopped") != 0;
    bool is_watched =
        action->gateway->revision->has_alerts && !action->only_decides && action->origin != ORIGIN_ROLLBACK;
    if (is_watched) {
        screen_tally_write(&action->tally, &tally);
        writer_decode(&tally, &redactions);
    }
    if (!is_watched ||
        !(is_denied || count_refusals(&action->ledger.root) > 0 || value_count(&redactions.root) > 0)) {
        done(action);
        return;
    }
    write_map(&event);
    caller_put(&action->caller, &event);
    put_fields(&event, &action->request.root, "capability", NULL);
    put_fields(&event, action->decision, "effect", "target", "labels", NULL);
    put_text(&event, "status", action->ending.status);
    put_text(&event, "code", action->ending.code);
    put_bool(&event, "is_denied", is_denied);
    put_int(&event, "refusals", count_refusals(&action->ledger.root));
    put_value(&event, "redactions", &redactions.root);
    action->next_stage = done;
    revision_ask_in_turn(action->gateway, action->caller.agent, "alerts", &event, on_matched, action);
}
