#include "gateway/jobs/mcp_result.h"

#include "base/reader.h"
#include "gateway/status.h"
#include "rpc/json.h"

#include <string.h>

/* JSON inside a text inside JSON, and so on. */
#define MOST_TEXTS_DEEP 4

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

static bool looks_like_json(struct span text)
{
    size_t at = strspn(text.data, " \t\r\n[");
    return text.data[at] == '{' && text.data[at + 1 + strspn(text.data + at + 1, " \t\r\n")] == '"';
}

/* Servers give JSON as text, where a rule on a field must hold too. A text with no match stays as it is. */
static void write_inner_fields(struct action *action, const value_t *value, int levels, struct writer *out)
{
    if (value_count(value) > 0) {
        (value_is_map(value) ? write_map : write_array)(out);
        for (size_t i = 0; i < value_count(value); i++) {
            if (value_is_map(value))
                write_value(out, value_key_at(value, i));
            write_inner_fields(action, value_at(value, i), levels, out);
        }
        write_end(out);
        return;
    }
    AUTO_DOCUMENT parsed = {0};
    AUTO_WRITER inner = {0};
    AUTO_WRITER masked = {0};
    AUTO_BUFFER text = {0};
    struct error ignored;
    int64_t hidden = action->tally.hidden;
    if (value_is_bytes(value) && looks_like_json(value_bytes(value))) {
        action->output_blocked |= levels == 0 || json_to_document(value_bytes(value), &parsed, &ignored) < 0;
        write_inner_fields(action, &parsed.root, levels - 1, &inner);
        document_free(&parsed);
        writer_decode(&inner, &parsed);
        screen_fields(&action->tally, &parsed.root, &masked);
        json_from_writer(&masked, &text);
    }
    if (action->tally.hidden > hidden)
        write_string(out, buffer_span(&text));
    else
        write_value(out, value);
}

static void screen_result(struct action *action, const value_t *result)
{
    AUTO_WRITER written = {0};
    AUTO_DOCUMENT masked = {0};
    struct writer *out = &action->response;
    if (!field(result, "content")) {
        screen_value(&action->tally, result, out);
        return;
    }
    if (screen_tally_has_fields(&action->tally)) {
        write_inner_fields(action, result, MOST_TEXTS_DEEP, &written);
        writer_decode(&written, &masked);
        result = &masked.root;
    }
    write_map(out);
    write_text(out, "content");
    screen_value(&action->tally, field(result, "content"), out);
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
    else if (field_is(action_job(action), "mode", "change") && action->run.ending != RUN_EXITED)
        action_end_as(action, "failed", "change_refused", "What the server wrote could not be kept: %s.",
                      action->run.reason ? action->run.reason : "it did not exit when its input ended");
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
    else if (is_remote || field(heard, "code"))
        action_end_as(action, "failed", field_text_or(heard, "code", "upstream_error"), "%s",
                      field_text_or(heard, "message", "The daemon's network process ended."));
    else if (action->run.ending == RUN_EXITED)
        action_end_as(action, "failed", "upstream_error",
                      "The server exited before it answered; its stderr may say why.");
    else
        endings_from_report(action);
}
