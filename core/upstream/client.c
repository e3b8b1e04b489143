#include "upstream/client.h"

#include "base/memory.h"
#include "base/reader.h"
#include "crypto/crypto.h"
#include "rpc/json.h"
#include "upstream/messages.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define MOST_PAGES 64
#define LONGEST_LISTING (2 * MIB)
#define MOST_UNSENT_BYTES (64 * KIB)
/* What is passed on lies some levels down in an action, and that in a message. */
#define MOST_DEPTH 18

static void say(struct dialogue *dialogue, struct writer *message)
{
    json_from_writer(message, &dialogue->unsent);
    buffer_add(&dialogue->unsent, span_of("\n"));
}

/* Leaves the map of parameters open. */
static void begin_request(struct dialogue *dialogue, const char *method, struct writer *request)
{
    vocabulary_begin(request, NULL);
    put_int(request, "id", ++dialogue->last_id);
    put_text(request, "method", method);
    put_map(request, "params");
    if (!dialogue->is_modern)
        return;
    put_map(request, "_meta");
    put_text(request, MCP_META "protocolVersion", MCP_MODERN_VERSION);
    vocabulary_put_self(request, MCP_META "clientInfo");
    put_map(request, MCP_META "clientCapabilities");
    write_end(request);
    write_end(request);
}

struct dialogue *dialogue_new(const value_t *job)
{
    struct dialogue *dialogue = memory_new(sizeof *dialogue);
    AUTO_WRITER request = {0};
    *dialogue = (struct dialogue){field(job, "mcp"), (size_t)field_int(field(job, "limits"), "output", 0)};
    write_array(&dialogue->definitions);
    begin_request(dialogue, "initialize", &request);
    put_text(&request, "protocolVersion", MCP_HANDSHAKE_VERSION);
    vocabulary_put_self(&request, "clientInfo");
    put_map(&request, "capabilities");
    say(dialogue, &request);
    return dialogue;
}

void dialogue_free(struct dialogue *dialogue)
{
    if (!dialogue)
        return;
    buffer_free(&dialogue->unsent);
    document_free(&dialogue->definition);
    writer_free(&dialogue->definitions);
    writer_free(&dialogue->outcome);
    free(dialogue);
}

size_t dialogue_longest_message(const struct dialogue *dialogue)
{
    return dialogue->result_limit > LONGEST_LISTING ? dialogue->result_limit : LONGEST_LISTING;
}

static void conclude(struct dialogue *dialogue)
{
    dialogue->step = DIALOGUE_OVER;
    dialogue->unsent.size = 0;
    write_map(&dialogue->outcome);
}

void dialogue_fail(struct dialogue *dialogue, const char *code, const char *format, ...)
{
    AUTO_FREE char *message = NULL;
    va_list arguments;
    if (dialogue->step == DIALOGUE_OVER)
        return;
    va_start(arguments, format);
    if (vasprintf(&message, format, arguments) < 0)
        memory_exhausted();
    va_end(arguments);
    conclude(dialogue);
    put_text(&dialogue->outcome, "code", code);
    put_text(&dialogue->outcome, "message", message);
}

static void list_tools(struct dialogue *dialogue, const value_t *cursor)
{
    AUTO_WRITER request = {0};
    dialogue->step = DIALOGUE_LISTING;
    begin_request(dialogue, "tools/list", &request);
    put_value(&request, "cursor", cursor);
    say(dialogue, &request);
}

/* A server that refuses the handshake may be of the stateless revision. Tools are alike in all earlier ones.
 */
static void on_greeted(struct dialogue *dialogue, const value_t *result)
{
    AUTO_WRITER notification = {0};
    const char *version = result ? field_text_or(result, "protocolVersion", "") : MCP_MODERN_VERSION;
    if (result && !vocabulary_has_handshake(version) && strcmp(version, "2024-11-05") != 0) {
        dialogue_fail(dialogue, "upstream_error",
                      "The server speaks a revision of MCP that is not supported.");
        return;
    }
    dialogue->is_modern = !result;
    snprintf(dialogue->version, sizeof dialogue->version, "%s", version);
    vocabulary_begin(&notification, NULL);
    put_text(&notification, "method", "notifications/initialized");
    if (result)
        say(dialogue, &notification);
    list_tools(dialogue, NULL);
}

static struct digest digest_of(const value_t *tool)
{
    AUTO_WRITER canonical = {0};
    write_canonical(&canonical, tool);
    return crypto_hash(writer_finish(&canonical));
}

static void call(struct dialogue *dialogue, const value_t *tool)
{
    AUTO_WRITER request = {0};
    struct digest digest = digest_of(tool);
    if (!tool || !field_is(dialogue->order, "sha256", digest_hex(&digest).text)) {
        dialogue_fail(
            dialogue, "tool_changed",
            "The server has changed or removed this tool, so it was not called; it is disabled until "
            "an administrator pins it again.");
        return;
    }
    document_copy(&dialogue->definition, tool);
    dialogue->step = DIALOGUE_CALLING;
    dialogue->was_called = true;
    begin_request(dialogue, "tools/call", &request);
    put_value(&request, "name", field(dialogue->order, "tool"));
    put_fields(&request, dialogue->order, "arguments", NULL);
    say(dialogue, &request);
}

static void on_listed(struct dialogue *dialogue, const value_t *result)
{
    const value_t *tools = field(result, "tools");
    const char *wanted = field_text(dialogue->order, "tool");
    for (size_t i = 0; i < value_count(tools); i++) {
        const value_t *tool = value_at(tools, i);
        if (wanted && field_is(tool, "name", wanted)) {
            call(dialogue, tool);
            return;
        }
        if (wanted || !field_text(tool, "name"))
            continue;
        struct digest digest = digest_of(tool);
        write_map(&dialogue->definitions);
        put_text(&dialogue->definitions, "sha256", digest_hex(&digest).text);
        put_fields(&dialogue->definitions, tool, "name", "description", "inputSchema", "annotations", NULL);
        write_end(&dialogue->definitions);
    }
    if (++dialogue->pages > MOST_PAGES || dialogue->definitions.bytes.size > LONGEST_LISTING) {
        dialogue_fail(dialogue, "upstream_error", "The server's list of tools is too long.");
    } else if (field_text(result, "nextCursor")) {
        list_tools(dialogue, field(result, "nextCursor"));
    } else if (wanted) {
        call(dialogue, NULL);
    } else {
        conclude(dialogue);
        put_map(&dialogue->outcome, "result");
        put_encoded(&dialogue->outcome, "tools", writer_finish(&dialogue->definitions));
    }
}

static void on_called(struct dialogue *dialogue, const value_t *result, size_t size)
{
    if (size > dialogue->result_limit) {
        dialogue_fail(
            dialogue, "upstream_error",
            "The tool ran, and its answer is longer than the limit of %zu bytes; ask for less at once.",
            dialogue->result_limit);
    } else if (!value_is_array(field(result, "content")) || value_depth(result) > MOST_DEPTH) {
        dialogue_fail(
            dialogue, "upstream_error",
            "The server's answer is no tool's result; it may want input, which it cannot be given.");
    } else {
        conclude(dialogue);
        put_map(&dialogue->outcome, "result");
        put_fields(&dialogue->outcome, result, "content", "structuredContent", "isError", NULL);
    }
}

/* The server gets no roots, no sampling and no answers from people. */
static void on_request(struct dialogue *dialogue, const value_t *request)
{
    AUTO_WRITER response = {0};
    bool is_ping = field_is(request, "method", "ping");
    vocabulary_begin(&response, field(request, "id"));
    put_map(&response, is_ping ? "result" : "error");
    if (!is_ping) {
        put_int(&response, "code", -32601);
        put_text(&response, "message", "this client serves no such method");
    }
    if (field(request, "id") && dialogue->unsent.size + dialogue->backlog < MOST_UNSENT_BYTES)
        say(dialogue, &response);
}

void dialogue_hear(struct dialogue *dialogue, struct span json)
{
    AUTO_DOCUMENT heard = {0};
    struct error ignored;
    const value_t *message = &heard.root;
    /* Servers print banners, although they must not. */
    if (dialogue->step == DIALOGUE_OVER || json.size == 0 || json.data[0] != '{')
        return;
    if (json_to_document(json, &heard, &ignored) < 0) {
        dialogue->is_unanswered = true;
        dialogue_fail(dialogue, "upstream_error",
                      "The server's message is not JSON, or has a repeated key, half a "
                      "character, an integer beyond 64 bits or more than 20 levels.");
        return;
    }
    const value_t *result = field(message, "result"), *error = field(message, "error");
    if (field(message, "method"))
        on_request(dialogue, message);
    else if (field_int(message, "id", error ? dialogue->last_id : 0) != dialogue->last_id)
        return;
    else if (dialogue->step == DIALOGUE_GREETING)
        on_greeted(dialogue, result);
    else if (!result)
        dialogue_fail(dialogue, "upstream_error", "The server refused: %s",
                      field_text_or(error, "message", ""));
    else if (dialogue->step == DIALOGUE_LISTING)
        on_listed(dialogue, result);
    else
        on_called(dialogue, result, json.size);
}

void dialogue_put_report(struct dialogue *dialogue, struct writer *report)
{
    AUTO_DOCUMENT outcome = {0};
    put_bool(report, "was_called", dialogue->was_called);
    put_bool(report, "is_unanswered", dialogue->is_unanswered);
    if (dialogue->step != DIALOGUE_OVER)
        return;
    writer_decode(&dialogue->outcome, &outcome);
    put_all_fields(report, &outcome.root);
}

void dialogue_hear_events(struct dialogue *dialogue, struct span stream)
{
    AUTO_BUFFER data = {0};
    while (stream.size > 0) {
        struct span line = reader_item(&stream, "\n");
        if (line.size == 0) {
            dialogue_hear(dialogue, span_trim(buffer_span(&data)));
            data.size = 0;
        } else if (reader_skip(&line, "data:")) {
            buffer_add(&data, line);
        }
    }
}
