#include "frontend/http_request.h"

#include "base/memory.h"
#include "base/reader.h"
#include "protocol/ip_address.h"
#include "rpc/json.h"

#include <string.h>

/* A message grows when it is decoded, and its reply may be large. */
#define WEIGHT_PER_BYTE 16
#define LEAST_WEIGHT (64 * KIB)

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

bool http_names_loopback(struct span authority)
{
    bool is_bracketed = reader_skip(&authority, "[");
    struct span host = reader_until(&authority, is_bracketed ? "]" : ":");
    struct ip_address address;
    uint64_t port;
    return (span_is(host, "localhost") || (ip_parse(host, &address) && ip_is_loopback(&address))) &&
           (!is_bracketed || reader_skip(&authority, "]")) &&
           (authority.size == 0 || (reader_skip(&authority, ":") && span_to_number(authority, 10, &port)));
}

void http_write_head(const struct http_visit *visit, int status, const char *headers, struct buffer *out)
{
    buffer_format(out, "HTTP/1.1 %d %s\r\nCache-Control: no-store\r\n%s%s", status,
                  status < 300 ? "OK" : "Refused", headers,
                  visit->connection->finishing ? "Connection: close\r\n" : "");
}

void http_respond(const struct http_visit *visit, int status, const char *headers, const char *type,
                  struct span body)
{
    AUTO_BUFFER response = {0};
    http_write_head(visit, status, headers, &response);
    if (body.size > 0)
        buffer_format(&response, "Content-Type: %s\r\n", type);
    buffer_format(&response, "Content-Length: %zu\r\n\r\n", body.size);
    connection_send(visit->connection, buffer_span(&response));
    if (!visit->head.method || strcmp(visit->head.method, "HEAD") != 0)
        connection_send(visit->connection, body);
}

void http_refuse(const struct http_visit *visit, int status, const char *headers, const char *reason)
{
    AUTO_WRITER body = {0};
    AUTO_BUFFER json = {0};
    visit->service->write_refusal(reason, &body);
    json_from_writer(&body, &json);
    visit->connection->finishing = true;
    http_respond(visit, status, headers, "application/json", buffer_span(&json));
}

void http_begin(struct http_visit *visit, struct account *account)
{
    visit->account = account;
    visit->weight = LEAST_WEIGHT + visit->body.size * WEIGHT_PER_BYTE;
    visit->connection->waits_for_request = true;
    connection_begin_request(visit->connection, account, visit->weight);
}

void http_end(struct http_visit *visit)
{
    visit->connection->visit = NULL;
    connection_end_request(visit->connection, visit->account, visit->weight);
    http_visit_free(visit);
}

void http_admit(struct http_visit *visit)
{
    visit->is_admitted = true;
    if (visit->framing.ended)
        visit->service->serve(visit);
    else if (http_lists(&visit->head, "Expect", "100-continue"))
        connection_send(visit->connection, span_of("HTTP/1.1 100 Continue\r\n\r\n"));
}

static void route(struct http_visit *visit)
{
    struct span target = span_of(visit->head.target);
    struct error error;
    if (!span_equal(reader_until(&target, "?"), span_of("/mcp")))
        visit->service = &http_console_service;
    if (http_body_of_request(&visit->framing, &visit->head, &error) < 0)
        http_refuse(visit, 400, "", error.text);
    else
        visit->service->consider(visit);
}

static void read_body(struct http_visit *visit, struct span *input)
{
    size_t largest = visit->service->largest_body;
    struct span piece;
    struct error error;
    int found;
    while ((found = http_body_next(&visit->framing, input, &piece, &error)) > 0)
        buffer_add(&visit->body, piece);
    bool is_too_large =
        visit->framing.remaining > largest || visit->body.size + visit->framing.remaining > largest;
    if (found == 0 && is_too_large)
        error_format(&error, "a message may have at most %zu KiB", largest / KIB);
    if (found < 0 || is_too_large)
        http_refuse(visit, found < 0 ? 400 : 413, "", error.text);
    else if (visit->framing.ended)
        visit->service->serve(visit);
}

size_t http_take(struct connection *connection, struct span input)
{
    struct span rest = input;
    struct error error;
    int found;
    if (connection->finishing)
        return input.size;
    if (!connection->visit) {
        connection->visit = memory_new(sizeof *connection->visit);
        *connection->visit = (struct http_visit){.connection = connection, .service = &http_mcp_service};
    }
    struct http_visit *visit = connection->visit;
    if (visit->is_admitted)
        read_body(visit, &rest);
    else if ((found = http_head_read(&visit->head, HTTP_REQUEST, &rest, &error)) < 0)
        http_refuse(visit, 400, "", error.text);
    else if (found > 0)
        route(visit);
    return input.size - rest.size;
}
