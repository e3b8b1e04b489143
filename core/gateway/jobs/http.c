#include "gateway/jobs/http.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/reader.h"
#include "base/utf8.h"
#include "rpc/json.h"

#define MOST_REFUSALS 20
#define MOST_DESTINATIONS 64

static bool is_json(const value_t *report)
{
    struct span type = field_bytes(field(report, "headers"), "content-type");
    type = reader_item(&type, ";");
    return type.size >= 4 && span_is(span_slice(type, type.size - 4, 4), "json");
}

/* Where masking has broken the JSON, as in a bare number, its values are masked first and its text
 * afterwards. */
static int mend_json(struct action *action, struct writer *parsed, struct error *error)
{
    AUTO_TALLY tally;
    AUTO_WRITER written = {0};
    AUTO_WRITER masked = {0};
    AUTO_DOCUMENT raw = {0};
    AUTO_DOCUMENT values = {0};
    AUTO_BUFFER text = {0};
    AUTO_BUFFER screened = {0};
    screen_tally_begin_like(&tally, &action->tally);
    if (json_to_writer(field_bytes(&action->report.root, "body"), &written, error) < 0)
        return -1;
    writer_decode(&written, &raw);
    screen_value(&tally, &raw.root, &masked);
    writer_decode(&masked, &values);
    json_from_value(&values.root, &text);
    return screen_text(&tally, buffer_span(&text), &screened, error) < 0
               ? -1
               : json_to_writer(buffer_span(&screened), parsed, error);
}

/* The text is screened first, for patterns that span a key and its value; and then each value, for what an
 * escape hid from them. */
static bool put_json(struct action *action, struct span screened, struct writer *response)
{
    const value_t *report = &action->report.root;
    AUTO_WRITER parsed = {0};
    AUTO_DOCUMENT json = {0};
    struct error ignored;
    if (field_true(report, "truncated") || !is_json(report) ||
        (json_to_writer(screened, &parsed, &ignored) < 0 && mend_json(action, &parsed, &ignored) < 0))
        return false;
    writer_decode(&parsed, &json);
    write_text(response, "json");
    screen_fields(&action->tally, &json.root, response);
    return true;
}

void traffic_screen_response(struct action *action)
{
    const value_t *report = &action->report.root;
    AUTO_BUFFER screened = {0};
    struct error error;
    if (!field(report, "status"))
        return;
    /* Where the body was cut, whatever could be the start of a match is left out. */
    struct screen_stream *stream = screen_stream_new(&action->tally);
    bool is_cut = field_true(report, "truncated");
    action->output_blocked = screen_stream_feed(stream, field_bytes(report, "body"),
                                                is_cut ? SCREEN_PROMPT : SCREEN_LAST, &screened, &error) < 0;
    screen_stream_free(stream);
    if (action->output_blocked) {
        log_line("action %s: %s", action->id, error.text);
        return;
    }
    struct span body = buffer_span(&screened);
    body.size = is_cut ? utf8_whole_prefix(body) : body.size;
    write_map(&action->response);
    put_fields(&action->response, report, "status", NULL);
    write_text(&action->response, "headers");
    screen_value(&action->tally, field(report, "headers"), &action->response);
    if (put_json(action, body, &action->response))
        return;
    /* The fields that rules name cannot be found in JSON that is cut or broken. */
    action->output_blocked = body.size > 0 && is_json(report) && screen_tally_has_fields(&action->tally);
    put_string(&action->response, "body", body);
}

/* Leaves the entry's map open. */
static void begin_entry(struct screen_tally *tally, const value_t *entry, struct writer *writer)
{
    static const char *const texts[] = {"host", "method", "path", "message"};
    write_map(writer);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (!field(entry, texts[i]))
            continue;
        write_text(writer, texts[i]);
        screen_value(tally, field(entry, texts[i]), writer);
    }
    put_fields(writer, entry, "port", "code", "count", NULL);
}

void traffic_put_refusals(struct action *action, struct writer *result)
{
    const value_t *ledger = &action->ledger.root;
    AUTO_TALLY tally;
    size_t listed = 0;
    screen_tally_begin_like(&tally, &action->tally);
    if (!value_is_array(ledger))
        return;
    put_array(result, "refused");
    for (size_t i = 0; i < value_count(ledger) && listed < MOST_REFUSALS; i++) {
        if (!field(value_at(ledger, i), "code"))
            continue;
        begin_entry(&tally, value_at(ledger, i), result);
        write_end(result);
        listed++;
    }
    write_end(result);
}

void traffic_put_ledger(struct action *action, struct writer *outcome)
{
    const value_t *ledger = &action->ledger.root;
    if (!value_is_array(ledger))
        return;
    write_array(outcome);
    for (size_t i = 0; i < value_count(ledger); i++) {
        begin_entry(&action->tally, value_at(ledger, i), outcome);
        put_fields(outcome, value_at(ledger, i), "decision", "status", "sent", "received", NULL);
        write_end(outcome);
    }
    write_end(outcome);
}

static bool was_reached(const value_t *entry)
{
    return field(entry, "host") && field_int(entry, "sent", 0) + field_int(entry, "received", 0) > 0;
}

static bool is_first_of_its_destination(const value_t *ledger, size_t index)
{
    const value_t *entry = value_at(ledger, index);
    for (size_t i = 0; i < index; i++) {
        const value_t *earlier = value_at(ledger, i);
        if (span_equal(field_bytes(earlier, "host"), field_bytes(entry, "host")) &&
            field_int(earlier, "port", 0) == field_int(entry, "port", 0) && was_reached(earlier))
            return false;
    }
    return true;
}

void traffic_put_summary(struct action *action, struct writer *data)
{
    const value_t *ledger = &action->ledger.root;
    int64_t sent = 0, received = 0, denied = 0, listed = 0;
    AUTO_TALLY tally;
    screen_tally_begin_like(&tally, &action->tally);
    if (!value_is_array(ledger))
        return;
    put_map(data, "network");
    put_array(data, "destinations");
    for (size_t i = 0; i < value_count(ledger); i++) {
        const value_t *entry = value_at(ledger, i);
        sent += field_int(entry, "sent", 0);
        received += field_int(entry, "received", 0);
        denied += field_is(entry, "decision", "deny") ? field_int(entry, "count", 0) : 0;
        if (listed == MOST_DESTINATIONS || !was_reached(entry) || !is_first_of_its_destination(ledger, i))
            continue;
        write_map(data);
        write_text(data, "host");
        screen_value(&tally, field(entry, "host"), data);
        put_fields(data, entry, "port", NULL);
        write_end(data);
        listed++;
    }
    write_end(data);
    put_int(data, "sent", sent);
    put_int(data, "received", received);
    put_int(data, "denied", denied);
    write_end(data);
}
