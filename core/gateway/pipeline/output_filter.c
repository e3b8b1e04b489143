#include "gateway/pipeline/output_filter.h"

#include "base/log.h"
#include "gateway/workers/policy.h"
#include "rpc/json.h"
#include "screen/markers.h"

#include <string.h>

static void keep(struct action *action, const value_t *shaped)
{
    AUTO_WRITER screened = {0};
    write_map(&screened);
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        if (!field(shaped, stream_names[i]))
            continue;
        write_text(&screened, stream_names[i]);
        screen_value(&action->tally, field(shaped, stream_names[i]), &screened);
    }
    if (field(shaped, "result")) {
        write_text(&screened, "result");
        screen_fields(&action->tally, field(shaped, "result"), &screened);
    }
    writer_decode(&screened, &action->shaped);
}

static void on_shaped(void *context, struct revision *revision, struct message *reply)
{
    struct action *action = context;
    const value_t *answer = reply->kind == MESSAGE_REPLY ? reply->body : NULL;
    if (!answer)
        revision_log_failure(revision, action->id, reply->name);
    action->output_blocked = !field(answer, "shaped");
    if (action->output_blocked)
        action_end_as(action, "failed", "output_blocked", "The job ran, and its output is withheld: %s",
                      field_text_or(answer, "refusal", "the policy failed while it checked that."));
    else
        keep(action, field(answer, "shaped"));
    action->next_stage(action);
}

void shaping_apply(struct action *action, void (*done)(struct action *action))
{
    AUTO_WRITER question = {0};
    AUTO_WRITER parsed = {0};
    AUTO_BUFFER json = {0};
    struct error ignored;
    bool has_output = action->artifacts.bytes.size > 0 || action->response.bytes.size > 0;
    if (!action->shaper || !has_output || action->output_blocked ||
        strcmp(action->ending.status, "unknown") == 0) {
        done(action);
        return;
    }
    write_map(&question);
    put_fields(&question, &action->request.root, "capability", NULL);
    put_map(&question, "output");
    put_text(&question, "status", action->ending.status);
    if (action->run.has_exit_code)
        put_int(&question, "exit_code", action->run.exit_code);
    put_bool(&question, "truncated",
             field_true(&action->report.root, "truncated") ||
                 excerpt_is_cut(&action->output[STREAM_STDOUT]) ||
                 excerpt_is_cut(&action->output[STREAM_STDERR]));
    put_encoded(&question, "result", writer_finish(&action->response));
    for (size_t i = 0; action->response.bytes.size == 0 && i < STREAM_COUNT; i++)
        put_string(&question, stream_names[i], excerpt_finish(&action->output[i]));
    markers_quote(buffer_span(&action->output[STREAM_STDOUT].head), &json);
    if (json_to_writer(buffer_span(&json), &parsed, &ignored) == 0)
        put_encoded(&question, "json", writer_finish(&parsed));
    action->next_stage = done;
    revision_ask(action->shaper, "shape", writer_finish(&question), on_shaped, action);
}
