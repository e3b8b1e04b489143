#include "frontend/http.h"

#include "base/reader.h"
#include "crypto/crypto.h"
#include "mcp/methods.h"
#include "protocol/http_body.h"
#include "rpc/json.h"

#include <event2/bufferevent_ssl.h>
#include <stdio.h>
#include <string.h>

#define CLIENT_ID_SIZE 32
/* A message grows when it is decoded, and its reply may be large. */
#define WEIGHT_PER_BYTE 16
#define LEAST_WEIGHT (64 * KIB)

struct http_visit {
    /* First, so that the outlet's callbacks can find the visit. */
    struct mcp_outlet outlet;
    struct connection *connection;
    struct http_head head;
    bool is_admitted;
    struct http_body framing;
    struct buffer body;
    size_t weight;
    bool is_streaming;
};

size_t http_held_bytes(const struct http_visit *visit)
{
    return visit ? visit->body.size : 0;
}

void http_visit_free(struct http_visit *visit)
{
    if (!visit)
        return;
    http_head_free(&visit->head);
    http_body_free(&visit->framing);
    buffer_free(&visit->body);
    free(visit);
}

static void send_head(const struct http_visit *visit, int status, const char *more, struct buffer *out)
{
    char fresh[CLIENT_ID_SIZE + 1];
    buffer_format(out, "HTTP/1.1 %d %s\r\nCache-Control: no-store\r\n%s%s", status,
                  status < 300 ? "OK" : "Refused", more,
                  visit->connection->finishing ? "Connection: close\r\n" : "");
    /* Only a handshake comes without these. The id tells clients apart; it is not stored, and grants nothing.
     */
    if (status == 200 && !http_get(&visit->head, "Mcp-Session-Id") &&
        !http_get(&visit->head, "MCP-Protocol-Version")) {
        crypto_random_hex(fresh, CLIENT_ID_SIZE);
        buffer_format(out, "Mcp-Session-Id: %s\r\n", fresh);
    }
}

static void respond(const struct http_visit *visit, int status, const char *more, struct span json)
{
    AUTO_BUFFER response = {0};
    send_head(visit, status, more, &response);
    buffer_format(&response, "%sContent-Length: %zu\r\n\r\n",
                  json.size > 0 ? "Content-Type: application/json\r\n" : "", json.size);
    buffer_add(&response, json);
    connection_send(visit->connection, buffer_span(&response));
}

/* The rest of the request is not read, so the connection ends. */
static void refuse(const struct http_visit *visit, int status, const char *reason)
{
    AUTO_WRITER body = {0};
    AUTO_BUFFER json = {0};
    vocabulary_begin(&body, &(value_t){0});
    put_map(&body, "error");
    put_int(&body, "code", MCP_INVALID_REQUEST);
    put_text(&body, "message", reason);
    json_from_writer(&body, &json);
    visit->connection->finishing = true;
    respond(visit, status,
            status == 401   ? "WWW-Authenticate: Bearer\r\n"
            : status == 405 ? "Allow: GET, POST\r\n"
                            : "",
            buffer_span(&json));
}

static void send_event(struct http_visit *visit, struct span json, bool is_last)
{
    AUTO_BUFFER event = {0};
    AUTO_BUFFER out = {0};
    if (!visit->is_streaming)
        send_head(
            visit, 200,
            "Content-Type: text/event-stream\r\nX-Accel-Buffering: no\r\nTransfer-Encoding: chunked\r\n",
            &out);
    buffer_add(&out, span_of(visit->is_streaming ? "" : "\r\n"));
    visit->is_streaming = true;
    buffer_add(&event, span_of(json.size > 0 ? "data: " : ":"));
    buffer_add(&event, json);
    buffer_add(&event, span_of("\n\n"));
    http_body_write(HTTP_CHUNKED, buffer_span(&event), &out);
    if (is_last)
        http_body_write_end(HTTP_CHUNKED, span_of(""), &out);
    connection_send(visit->connection, buffer_span(&out));
}

static void on_notification(struct mcp_outlet *outlet, struct span json)
{
    send_event((struct http_visit *)outlet, json, false);
}

static void on_finished(struct mcp_outlet *outlet, int status, struct span json)
{
    struct http_visit *visit = (struct http_visit *)outlet;
    struct connection *connection = visit->connection;
    connection->finishing |= !http_keeps_alive(&visit->head);
    if (visit->is_streaming)
        send_event(visit, json, true);
    else
        respond(visit, status, "", json);
    connection->visit = NULL;
    connection_end_request(connection, connection->account, visit->weight);
    http_visit_free(visit);
}

static void serve(struct http_visit *visit)
{
    struct connection *connection = visit->connection;
    const char *client = http_get(&visit->head, "Mcp-Session-Id");
    if (account_is_overdrawn(connection->account)) {
        refuse(visit, 429, "this agent has too many requests open; wait for some to end");
        return;
    }
    visit->outlet = (struct mcp_outlet){connection, .notify = on_notification, .finish = on_finished};
    snprintf(visit->outlet.client, sizeof visit->outlet.client, "http %s", client ? client : "");
    visit->weight = LEAST_WEIGHT + visit->body.size * WEIGHT_PER_BYTE;
    connection->waits_for_request = connection->has_spoken_mcp = true;
    connection_begin_request(connection, connection->account, visit->weight);
    if (strcmp(visit->head.method, "POST") == 0) {
        mcp_serve(connection->server->gateway, &connection->caller, buffer_span(&visit->body), &visit->head,
                  &visit->outlet);
        return;
    }
    mcp_listen(connection->server->gateway, &connection->caller, &visit->outlet);
    send_event(visit, span_of(""), false);
}

static void on_authenticated(void *context, const value_t *agent, const char *failure)
{
    struct http_visit *visit = context;
    struct connection *connection = visit->connection;
    struct caller caller = caller_of(agent);
    if (failure)
        refuse(visit, 503, failure);
    else if (value_count(agent) == 0)
        refuse(visit, 401, "the token is not valid; it may have been revoked or replaced");
    else if (connection_become_agent(connection, &caller) < 0)
        refuse(visit, 429, "this agent has too many connections; close some");
    else
        visit->is_admitted = true;
    if (visit->is_admitted && http_lists(&visit->head, "Expect", "100-continue"))
        connection_send(connection, span_of("HTTP/1.1 100 Continue\r\n\r\n"));
    if (visit->is_admitted && visit->framing.ended)
        serve(visit);
    connection_end_request(connection, NULL, 0);
}

/* A page elsewhere can get its name resolved to this host, but cannot show this server's certificate. */
static bool is_own_origin(const struct http_visit *visit, struct span origin)
{
    const char *host = http_get(&visit->head, "Host");
    bool is_secure = reader_skip(&origin, "https://");
    uint64_t port;
    if (is_secure && host && bufferevent_openssl_get_ssl(visit->connection->stream) && span_is(origin, host))
        return true;
    return (is_secure || reader_skip(&origin, "http://")) &&
           (reader_skip(&origin, "localhost") || reader_skip(&origin, "127.0.0.1") ||
            reader_skip(&origin, "[::1]")) &&
           (origin.size == 0 || (reader_skip(&origin, ":") && span_to_number(origin, 10, &port)));
}

static void admit(struct http_visit *visit)
{
    const struct http_head *head = &visit->head;
    const char *origin = http_get(head, "Origin"), *authorization = http_get(head, "Authorization");
    struct span target = span_of(head->target), token = span_of(authorization ? authorization : "");
    AUTO_WRITER input = {0};
    struct error error;
    if (origin && !is_own_origin(visit, span_of(origin))) {
        refuse(visit, 403, "a page of this origin may not call Lunette");
    } else if (!span_equal(reader_until(&target, "?"), span_of("/mcp"))) {
        refuse(visit, 404, "MCP is at /mcp");
    } else if (strcmp(head->method, "POST") != 0 && strcmp(head->method, "GET") != 0) {
        refuse(visit, 405, "/mcp takes POST and GET");
    } else if (!reader_skip(&token, "Bearer ")) {
        refuse(visit, 401, "send the agent's token as: Authorization: Bearer TOKEN");
    } else if (http_body_of_request(&visit->framing, head, &error) < 0) {
        refuse(visit, 400, error.text);
    } else {
        write_map(&input);
        put_string(&input, "token", span_trim(token));
        visit->connection->waits_for_request = true;
        connection_begin_request(visit->connection, NULL, 0);
        store_submit(visit->connection->server->gateway->store, "authenticate", &input, on_authenticated,
                     visit);
    }
}

static void read_body(struct http_visit *visit, struct span *input)
{
    struct span piece;
    struct error error;
    int found;
    while ((found = http_body_next(&visit->framing, input, &piece, &error)) > 0)
        buffer_add(&visit->body, piece);
    if (found < 0)
        refuse(visit, 400, error.text);
    else if (visit->framing.remaining > MCP_MAX_MESSAGE_SIZE ||
             visit->body.size + visit->framing.remaining > MCP_MAX_MESSAGE_SIZE)
        refuse(visit, 413, "a message may have at most 4 MiB");
    else if (visit->connection->session_is_over)
        refuse(visit, 401, "this session has been closed or has expired");
    else if (visit->framing.ended)
        serve(visit);
}

size_t http_take(struct connection *connection, struct span input)
{
    struct span rest = input;
    struct error error;
    int found;
    if (connection->finishing)
        return input.size;
    if (!connection->visit)
        connection->visit = memory_new(sizeof *connection->visit);
    struct http_visit *visit = connection->visit;
    visit->connection = connection;
    if (visit->is_admitted)
        read_body(visit, &rest);
    else if ((found = http_head_read(&visit->head, HTTP_REQUEST, &rest, &error)) < 0)
        refuse(visit, 400, error.text);
    else if (found > 0)
        admit(visit);
    return input.size - rest.size;
}
