#include "gateway/tool_result.h"

#include "base/reader.h"
#include "gateway/endings.h"
#include "rpc/json.h"

#include <string.h>

/* Its values first, for what an escape hides; then its text, for patterns that span a key and its value. */
static void write_structure(struct action *action, const value_t *value, struct writer *out)
{
    AUTO_WRITER masked = {0};
    AUTO_BUFFER text = {0};
    AUTO_BUFFER screened = {0};
    struct error ignored;
    screen_fields(&action->tally, value, &masked);
    json_from_writer(&masked, &text);
    if (screen_text(&action->tally, buffer_span(&text), &screened, &ignored) < 0 ||
        json_to_writer(buffer_span(&screened), out, &ignored) < 0) {
        action->output_blocked = true;
        write_nil(out);
    }
}

/* A server repeats its structured result as text, where a rule on a field must hold too. */
static void write_item(struct action *action, const value_t *item, struct writer *out)
{
    AUTO_DOCUMENT parsed = {0};
    AUTO_WRITER masked = {0};
    AUTO_BUFFER text = {0};
    struct error ignored;
    if (!field_is(item, "type", "text") || !screen_tally_has_fields(&action->tally) ||
        json_to_document(field_bytes(item, "text"), &parsed, &ignored) < 0 ||
        value_count(&parsed.root) == 0) {
        screen_value(&action->tally, item, out);
        return;
    }
    write_structure(action, &parsed.root, &masked);
    json_from_writer(&masked, &text);
    write_map(out);
    put_text(out, "type", "text");
    put_string(out, "text", buffer_span(&text));
    write_end(out);
}

static void screen_result(struct action *action, const value_t *result)
{
    const value_t *content = field(result, "content");
    struct writer *out = &action->response;
    if (!content) {
        screen_value(&action->tally, result, out);
        return;
    }
    write_map(out);
    put_array(out, "content");
    for (size_t i = 0; i < value_count(content); i++)
        write_item(action, value_at(content, i), out);
    write_end(out);
    if (!field(result, "structuredContent"))
        return;
    write_text(out, "structuredContent");
    write_structure(action, field(result, "structuredContent"), out);
}

static void end_with_result(struct action *action, const value_t *result)
{
    screen_result(action, result);
    if (action->output_blocked)
        action_end_as(action, "failed", "output_blocked", ENDING_BLOCKED);
    else if (field_true(result, "isError"))
        action_end_as(action, "failed", "upstream_error",
                      "The tool reported an error; its result may say why.");
    else if (field_is(action_job(action), "mode", "change") &&
             !field_is(&action->report.root, "ending", "exited"))
        action_end_as(action, "failed", "change_refused", "What the server wrote could not be kept: %s.",
                      field_text_or(&action->report.root, "reason", "it did not exit when its input ended"));
    else
        action->ending.status = "ok";
}

void tool_result_take(struct action *action)
{
    bool is_remote = action_sends_request(action);
    const value_t *heard = is_remote ? &action->report.root : &action->upstream.root;
    bool may_have_run = !value_is_map(heard) ? is_remote : field_true(heard, "was_called");
    bool is_answered = field(heard, "code") && !field_true(heard, "is_unanswered");
    if (field(heard, "result"))
        end_with_result(action, field(heard, "result"));
    else if (!is_answered && may_have_run && field_is(action->decision, "effect", "execute"))
        action_end_as(
            action, "unknown", "no_answer",
            "The tool may have taken effect, so look before you repeat the call; no answer came. %s",
            field_text_or(heard, "message", ""));
    else if (is_remote && action->cancellation)
        action_end_as(action, "failed", "cancelled", "%s", action->cancellation);
    else if (is_remote || is_answered)
        action_end_as(action, "failed", field_text_or(heard, "code", "upstream_error"), "%s",
                      field_text_or(heard, "message", "The daemon's network process ended."));
    else if (field_is(&action->report.root, "ending", "exited"))
        action_end_as(action, "failed", "upstream_error",
                      "The server exited before it answered; its stderr may say why.");
    else
        endings_from_report(action);
}
