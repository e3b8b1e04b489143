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

static void say(struct upstream_client *client, struct writer *message)
{
    json_from_writer(message, &client->unsent);
    buffer_add(&client->unsent, span_of("\n"));
}

/* Leaves the map of parameters open. */
static void begin_request(struct upstream_client *client, const char *method, struct writer *request)
{
    mcp_message_begin(request, NULL);
    put_int(request, "id", ++client->last_id);
    put_text(request, "method", method);
    put_map(request, "params");
    if (!client->is_modern)
        return;
    put_map(request, "_meta");
    put_text(request, MCP_META "protocolVersion", MCP_MODERN_VERSION);
    mcp_message_put_self(request, MCP_META "clientInfo");
    put_map(request, MCP_META "clientCapabilities");
    write_end(request);
    write_end(request);
}

struct upstream_client *upstream_new(const value_t *job)
{
    struct upstream_client *client = memory_new(sizeof *client);
    AUTO_WRITER request = {0};
    *client =
        (struct upstream_client){field(job, "mcp"), (size_t)field_int(field(job, "limits"), "output", 0)};
    write_array(&client->definitions);
    begin_request(client, "initialize", &request);
    put_text(&request, "protocolVersion", MCP_HANDSHAKE_VERSION);
    mcp_message_put_self(&request, "clientInfo");
    put_map(&request, "capabilities");
    say(client, &request);
    return client;
}

void upstream_free(struct upstream_client *client)
{
    if (!client)
        return;
    buffer_free(&client->unsent);
    document_free(&client->definition);
    writer_free(&client->definitions);
    writer_free(&client->outcome);
    free(client);
}

size_t upstream_longest_message(const struct upstream_client *client)
{
    return client->result_limit > LONGEST_LISTING ? client->result_limit : LONGEST_LISTING;
}

static void conclude(struct upstream_client *client)
{
    client->step = UPSTREAM_OVER;
    client->unsent.size = 0;
    write_map(&client->outcome);
}

void upstream_fail(struct upstream_client *client, const char *code, const char *format, ...)
{
    AUTO_FREE char *message = NULL;
    va_list arguments;
    if (client->step == UPSTREAM_OVER)
        return;
    va_start(arguments, format);
    if (vasprintf(&message, format, arguments) < 0)
        memory_exhausted();
    va_end(arguments);
    conclude(client);
    put_text(&client->outcome, "code", code);
    put_text(&client->outcome, "message", message);
}

static void list_tools(struct upstream_client *client, const value_t *cursor)
{
    AUTO_WRITER request = {0};
    client->step = UPSTREAM_LISTING;
    begin_request(client, "tools/list", &request);
    put_value(&request, "cursor", cursor);
    say(client, &request);
}

/* A server that refuses the handshake may be of the stateless revision. Tools are alike in all earlier ones.
 */
static void on_greeted(struct upstream_client *client, const value_t *result)
{
    AUTO_WRITER notification = {0};
    const char *version = result ? field_text_or(result, "protocolVersion", "") : MCP_MODERN_VERSION;
    if (result && !mcp_message_has_handshake(version) && strcmp(version, "2024-11-05") != 0) {
        upstream_fail(client, "upstream_error", "The server speaks a revision of MCP that is not supported.");
        return;
    }
    client->is_modern = !result;
    snprintf(client->version, sizeof client->version, "%s", version);
    mcp_message_begin(&notification, NULL);
    put_text(&notification, "method", "notifications/initialized");
    if (result)
        say(client, &notification);
    list_tools(client, NULL);
}

static struct digest digest_of(const value_t *tool)
{
    AUTO_WRITER canonical = {0};
    write_canonical(&canonical, tool);
    return crypto_hash(writer_finish(&canonical));
}

static void call(struct upstream_client *client, const value_t *tool)
{
    AUTO_WRITER request = {0};
    struct digest digest = digest_of(tool);
    if (!tool || !field_is(client->order, "sha256", digest_hex(&digest).text)) {
        upstream_fail(
            client, "tool_changed",
            "The server has changed or removed this tool, so it was not called; it is disabled until "
            "an administrator pins it again.");
        return;
    }
    document_copy(&client->definition, tool);
    client->step = UPSTREAM_CALLING;
    client->was_called = true;
    begin_request(client, "tools/call", &request);
    put_value(&request, "name", field(client->order, "tool"));
    put_fields(&request, client->order, "arguments", NULL);
    say(client, &request);
}

static void on_listed(struct upstream_client *client, const value_t *result)
{
    const value_t *tools = field(result, "tools");
    const char *wanted = field_text(client->order, "tool");
    for (size_t i = 0; i < value_count(tools); i++) {
        const value_t *tool = value_at(tools, i);
        if (wanted && field_is(tool, "name", wanted)) {
            call(client, tool);
            return;
        }
        if (wanted || !field_text(tool, "name"))
            continue;
        struct digest digest = digest_of(tool);
        write_map(&client->definitions);
        put_text(&client->definitions, "sha256", digest_hex(&digest).text);
        put_fields(&client->definitions, tool, "name", "description", "inputSchema", "annotations", NULL);
        write_end(&client->definitions);
    }
    if (++client->pages > MOST_PAGES || client->definitions.bytes.size > LONGEST_LISTING) {
        upstream_fail(client, "upstream_error", "The server's list of tools is too long.");
    } else if (field_text(result, "nextCursor")) {
        list_tools(client, field(result, "nextCursor"));
    } else if (wanted) {
        call(client, NULL);
    } else {
        conclude(client);
        put_map(&client->outcome, "result");
        put_encoded(&client->outcome, "tools", writer_finish(&client->definitions));
    }
}

static void on_called(struct upstream_client *client, const value_t *result, size_t size)
{
    if (size > client->result_limit) {
        upstream_fail(
            client, "upstream_error",
            "The tool ran, and its answer is longer than the limit of %zu bytes; ask for less at once.",
            client->result_limit);
    } else if (!value_is_array(field(result, "content")) || value_depth(result) > MOST_DEPTH) {
        upstream_fail(
            client, "upstream_error",
            "The server's answer is no tool's result; it may want input, which it cannot be given.");
    } else {
        conclude(client);
        put_map(&client->outcome, "result");
        put_fields(&client->outcome, result, "content", "structuredContent", "isError", NULL);
    }
}

/* The server gets no roots, no sampling and no answers from people. */
static void on_request(struct upstream_client *client, const value_t *request)
{
    AUTO_WRITER response = {0};
    bool is_ping = field_is(request, "method", "ping");
    mcp_message_begin(&response, field(request, "id"));
    put_map(&response, is_ping ? "result" : "error");
    if (!is_ping) {
        put_int(&response, "code", -32601);
        put_text(&response, "message", "this client serves no such method");
    }
    if (field(request, "id") && client->unsent.size + client->backlog < MOST_UNSENT_BYTES)
        say(client, &response);
}

void upstream_receive(struct upstream_client *client, struct span json)
{
    AUTO_DOCUMENT heard = {0};
    struct error ignored;
    const value_t *message = &heard.root;
    /* Servers print banners, although they must not. */
    if (client->step == UPSTREAM_OVER || json.size == 0 || json.data[0] != '{')
        return;
    if (json_to_document(json, &heard, &ignored) < 0) {
        client->is_unanswered = true;
        upstream_fail(client, "upstream_error",
                      "The server's message is not JSON, or has a repeated key, half a "
                      "character, an integer beyond 64 bits or more than 20 levels.");
        return;
    }
    const value_t *result = field(message, "result"), *error = field(message, "error");
    if (field(message, "method"))
        on_request(client, message);
    else if (field_int(message, "id", error ? client->last_id : 0) != client->last_id)
        return;
    else if (client->step == UPSTREAM_GREETING)
        on_greeted(client, result);
    else if (!result)
        upstream_fail(client, "upstream_error", "The server refused: %s",
                      field_text_or(error, "message", ""));
    else if (client->step == UPSTREAM_LISTING)
        on_listed(client, result);
    else
        on_called(client, result, json.size);
}

void upstream_put_report(struct upstream_client *client, struct writer *report)
{
    AUTO_DOCUMENT outcome = {0};
    put_bool(report, "was_called", client->was_called);
    put_bool(report, "is_unanswered", client->is_unanswered);
    if (client->step != UPSTREAM_OVER)
        return;
    writer_decode(&client->outcome, &outcome);
    put_all_fields(report, &outcome.root);
}

void upstream_receive_events(struct upstream_client *client, struct span stream)
{
    AUTO_BUFFER data = {0};
    while (stream.size > 0) {
        struct span line = reader_item(&stream, "\n");
        if (line.size == 0) {
            upstream_receive(client, span_trim(buffer_span(&data)));
            data.size = 0;
        } else if (reader_skip(&line, "data:")) {
            buffer_add(&data, line);
        }
    }
}
