#include "egress/exchange.h"

#include "base/memory.h"
#include "egress/inspection.h"
#include "protocol/http_body.h"

#include <string.h>

/* How long a client may go on sending after its last response. Closing at once could make it miss that. */
#define LINGER_MS 2000

enum request_stage {
    REQUEST_HEAD,
    /* The start of the body must be seen before anything is sent. */
    REQUEST_HELD,
    REQUEST_AWAITS_SERVER,
    REQUEST_BODY,
    REQUEST_REFUSED,
};

enum response_stage { RESPONSE_NONE, RESPONSE_HEAD, RESPONSE_BODY, RESPONSE_DONE };

struct exchange {
    struct connection *connection;
    bool server_has_answered_before;

    enum request_stage request_stage;
    struct http_head request;
    struct http_body request_body;
    const value_t *destination;
    bool is_push;
    /* The start of the body. For a push it is kept, to be judged again after a reload. */
    struct buffer held;
    /* A refusal that must wait until the client has sent everything. */
    struct buffer refusal;
    bool closes;

    enum response_stage response_stage;
    struct http_head response;
    struct http_body response_body;
};

static void reset(struct exchange *exchange)
{
    http_head_free(&exchange->request);
    http_head_free(&exchange->response);
    http_body_free(&exchange->request_body);
    http_body_free(&exchange->response_body);
    buffer_free(&exchange->held);
    buffer_free(&exchange->refusal);
    exchange->connection->entry = NULL;
    *exchange = (struct exchange){exchange->connection, exchange->server_has_answered_before};
}

void exchange_free(struct exchange *exchange)
{
    if (exchange)
        reset(exchange);
    free(exchange);
}

void exchange_describe(const struct exchange *exchange, struct asked *asked)
{
    if (exchange)
        inspection_describe(&exchange->request, asked);
}

int exchange_review(struct exchange *exchange, struct problem *problem)
{
    AUTO_BUFFER ignored = {0};
    const value_t *destination;
    if (!exchange || exchange->request_stage == REQUEST_HEAD || exchange->request_stage == REQUEST_REFUSED)
        return 0;
    if (inspection_judge(exchange->connection, &exchange->request, &destination, problem) < 0)
        return -1;
    return exchange->is_push ? inspection_judge_push(exchange->connection, &exchange->request,
                                                     buffer_span(&exchange->held), &ignored, problem)
                             : 0;
}

/* Answers in the server's place. `is_framed` says that the end of the request can still be found. */
static bool refuse(struct exchange *exchange, const struct problem *problem, bool is_framed)
{
    struct connection *connection = exchange->connection;
    if (exchange->response_stage >= RESPONSE_BODY)
        return connection_cut(connection, problem);
    connection_note(connection, problem);
    if (exchange->request_stage == REQUEST_BODY)
        connection_drop_server(connection);
    exchange->closes |= !is_framed || exchange->request.is_version_1_0 ||
                        (!exchange->request_body.ended && http_get(&exchange->request, "Expect"));
    exchange->request_body.ended |= !is_framed;
    exchange->request_stage = REQUEST_REFUSED;
    exchange->response_stage = exchange->refusal.size > 0 ? RESPONSE_NONE : RESPONSE_DONE;
    if (exchange->response_stage == RESPONSE_DONE)
        inspection_write_refusal(connection, &exchange->request, problem, exchange->closes,
                                 &connection->client.output);
    return true;
}

static bool refuse_malformed(struct exchange *exchange, const struct error *error)
{
    struct problem problem;
    problem_format(&problem, true, "ambiguous_request", "The request is refused: %s.", error->text);
    return refuse(exchange, &problem, false);
}

static void hold_body(struct exchange *exchange)
{
    exchange->request_stage = REQUEST_HELD;
    if (http_lists(&exchange->request, "Expect", "100-continue"))
        buffer_add(&exchange->connection->client.output, span_of("HTTP/1.1 100 Continue\r\n\r\n"));
    http_remove(&exchange->request, "Expect");
}

/* A server that ignores such a body would read it as a further request, which nobody has judged. */
static bool has_unusual_body(const struct exchange *exchange)
{
    const char *method = exchange->request.method;
    return !exchange->request_body.ended && strcmp(method, "POST") != 0 && strcmp(method, "PUT") != 0 &&
           strcmp(method, "PATCH") != 0;
}

static bool read_request_head(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    struct http_head *request = &exchange->request;
    struct span input = buffer_span(&connection->client.input);
    struct problem problem;
    struct error error;
    int found = http_head_read(request, HTTP_REQUEST, &input, &error);
    if (found == 0)
        return stream_fill(&connection->client) ||
               (connection->client.ended && connection_end(connection, false));
    buffer_consume(&connection->client.input, connection->client.input.size - input.size);
    if (found < 0 || http_body_of_request(&exchange->request_body, request, &error) < 0)
        return refuse_malformed(exchange, &error);
    exchange->closes = !http_keeps_alive(request) || has_unusual_body(exchange);
    if (inspection_judge(connection, request, &exchange->destination, &problem) < 0)
        return refuse(exchange, &problem, true);
    struct asked asked = {0};
    inspection_describe(request, &asked);
    exchange->is_push = grants_is_push(exchange->destination, &asked);
    exchange->request_stage = REQUEST_AWAITS_SERVER;
    if (exchange->is_push)
        hold_body(exchange);
    return true;
}

/* Moves what has arrived of a body to `out`. Returns 1 if anything moved, and -1 for broken framing. */
static int move_body(struct stream *from, struct http_body *body, enum http_framing framing,
                     struct buffer *out, struct error *error)
{
    struct span input = buffer_span(&from->input), piece;
    int found;
    while ((found = http_body_next(body, &input, &piece, error)) > 0) {
        /* The middle of a large body needs no copy. */
        if (piece.size == from->input.size && out->size == 0 && framing != HTTP_CHUNKED) {
            struct buffer emptied = *out;
            *out = from->input;
            from->input = emptied;
            return 1;
        }
        http_body_write(framing, piece, out);
    }
    size_t used = from->input.size - input.size;
    buffer_consume(&from->input, used);
    if (found < 0)
        return -1;
    if (used > 0 || stream_fill(from))
        return 1;
    body->ended = from->ended && !from->broken && body->framing == HTTP_UNTIL_CLOSE;
    return from->ended && !body->ended ? error_set(error, "the body ends early") : body->ended;
}

static bool read_held_body(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    struct problem problem;
    struct error error = {"the push ends before its commands do"};
    int moved = exchange->request_body.ended ? -1
                                             : move_body(&connection->client, &exchange->request_body,
                                                         HTTP_BY_LENGTH, &exchange->held, &error);
    if (moved <= 0)
        return moved < 0 && refuse_malformed(exchange, &error);
    int verdict = inspection_judge_push(connection, &exchange->request, buffer_span(&exchange->held),
                                        &exchange->refusal, &problem);
    if (verdict > 0)
        exchange->request_stage = REQUEST_AWAITS_SERVER;
    return verdict >= 0 || refuse(exchange, &problem, true);
}

static void write_request_head(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    AUTO_HEAD sent = {0};
    http_head_copy(&sent, &exchange->request);
    inspection_clean(&sent, exchange->closes);
    if (connection->server_is_proxy)
        dial_address_to_proxy(connection->site, connection->port, &sent);
    http_head_write(&sent, &connection->server.output);
}

static bool begin_sending(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    struct buffer *out = &connection->server.output;
    struct problem problem;
    exchange->server_has_answered_before &= connection->server_is_ready;
    int reached = connection_reach_server(
        connection, connection->client.tls ? DIAL_ANY_PROTOCOL : DIAL_PLAIN_HTTP, &problem);
    if (reached <= 0)
        return reached < 0 && refuse(exchange, &problem, true);
    connection->entry = connection_note(connection, NULL);
    write_request_head(exchange);
    http_body_write(exchange->request_body.framing, buffer_span(&exchange->held), out);
    if (exchange->request_body.ended)
        http_body_write_end(exchange->request_body.framing, span_of(""), out);
    exchange->request_stage = REQUEST_BODY;
    exchange->response_stage = RESPONSE_HEAD;
    job_spend(connection->job, connection->entry, out->size, 0);
    return true;
}

/* Trailers are left out, since a server may read them as headers. */
static bool send_request_body(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    struct http_body *body = &exchange->request_body;
    struct stream *client = &connection->client, *server = &connection->server;
    struct error error;
    if (server->output.size > 0)
        return false;
    if (body->ended)
        return (client->input.size == 0 && stream_fill(client)) ||
               (client->input.size == 0 && client->ended && stream_finish(server));
    int moved = move_body(client, body, body->framing, &server->output, &error);
    if (moved < 0)
        return client->ended ? connection_end(connection, true) : refuse_malformed(exchange, &error);
    if (body->ended)
        http_body_write_end(body->framing, span_of(""), &server->output);
    job_spend(connection->job, connection->entry, server->output.size, 0);
    return moved;
}

static bool discard_request_body(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    AUTO_BUFFER discarded = {0};
    struct error error;
    if (!exchange->request_body.ended) {
        int moved =
            move_body(&connection->client, &exchange->request_body, HTTP_BY_LENGTH, &discarded, &error);
        exchange->closes |= moved < 0;
        exchange->request_body.ended |= moved < 0;
        return moved != 0;
    }
    if (exchange->response_stage == RESPONSE_DONE)
        return false;
    buffer_add(&connection->client.output, buffer_span(&exchange->refusal));
    exchange->response_stage = RESPONSE_DONE;
    return true;
}

static bool fail_response(struct exchange *exchange, const char *reason)
{
    struct problem problem;
    problem_format(&problem, false, "bad_response", "The response of %s is not usable: %s.",
                   exchange->connection->site->host, reason);
    return refuse(exchange, &problem, false);
}

/* From here on each side's bytes are one endless body. */
static int switch_to_websocket(struct exchange *exchange, struct error *error)
{
    if (!inspection_wants_websocket(&exchange->request) || !exchange->request_body.ended ||
        !http_lists(&exchange->response, "Upgrade", "websocket"))
        return error_set(error, "it switches to a protocol that was not asked for");
    http_body_free(&exchange->request_body);
    exchange->request_body.framing = exchange->response_body.framing = HTTP_UNTIL_CLOSE;
    return 0;
}

static bool pass_response_head(struct exchange *exchange, size_t size)
{
    struct connection *connection = exchange->connection;
    struct http_head *response = &exchange->response;
    struct error error;
    bool is_interim = response->status < 200 && response->status != 101;
    if (response->status == 101 ? switch_to_websocket(exchange, &error) < 0
                                : !is_interim && http_body_of_response(&exchange->response_body, response,
                                                                       exchange->request.method, &error) < 0)
        return fail_response(exchange, error.text);
    if (!is_interim) {
        exchange->closes |=
            !http_keeps_alive(response) || exchange->response_body.framing == HTTP_UNTIL_CLOSE;
        exchange->response_stage = exchange->response_body.ended ? RESPONSE_DONE : RESPONSE_BODY;
        exchange->server_has_answered_before = true;
        connection->entry->status = response->status;
    }
    if (response->status >= 200 && exchange->closes)
        http_set(response, "Connection", "close");
    /* It would send the client to another protocol or port. */
    http_remove(response, "Alt-Svc");
    http_head_write(response, &connection->client.output);
    if (is_interim)
        http_head_free(response);
    job_spend(connection->job, connection->entry, 0, size);
    return true;
}

static bool read_response_head(struct exchange *exchange)
{
    struct stream *server = &exchange->connection->server;
    struct span input = buffer_span(&server->input);
    struct error error = {"the connection was closed before it came"};
    int found = http_head_read(&exchange->response, HTTP_RESPONSE, &input, &error);
    size_t size = server->input.size - input.size;
    buffer_consume(&server->input, size);
    if (found > 0)
        return pass_response_head(exchange, size);
    if (found == 0 && !server->ended)
        return stream_fill(server);
    /* A server may close a kept connection at any moment. Clients know that sign, and try again. */
    if (found == 0 && server->input.size == 0 &&
        (exchange->server_has_answered_before || exchange->connection->client.ended))
        return connection_end(exchange->connection, false);
    return fail_response(exchange, error.text);
}

static bool read_response_body(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    struct http_body *body = &exchange->response_body;
    struct buffer *out = &connection->client.output;
    struct error error;
    int moved = move_body(&connection->server, body, body->framing, out, &error);
    /* Many servers end such a body without ending TLS. The client gets to see the same, and to judge it. */
    if (moved < 0 && body->framing == HTTP_UNTIL_CLOSE)
        return connection_end(connection, !connection->client.tls);
    if (moved < 0)
        return fail_response(exchange, error.text);
    if (body->ended) {
        http_body_write_end(body->framing, buffer_span(&body->trailers), out);
        exchange->response_stage = RESPONSE_DONE;
    }
    job_spend(connection->job, connection->entry, 0, out->size);
    return moved;
}

static bool linger(struct connection *connection)
{
    bool moved = stream_finish(&connection->client) | stream_fill(&connection->client);
    buffer_free(&connection->client.input);
    return connection->client.ended || connection->alarm_has_rung ? connection_end(connection, false) : moved;
}

/* After a response has left. A server that answered early may still be reading the request. */
static bool conclude(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    if (exchange->closes || connection->server.closed_for_writing) {
        connection_drop_server(connection);
        connection_set_alarm(connection, LINGER_MS);
        connection->step = linger;
    } else if (!exchange->request_body.ended || connection->server.output.size > 0) {
        return false;
    }
    reset(exchange);
    return true;
}

/* Between requests a server has nothing to say, so whatever comes ends its connection. */
static void watch_idle_server(struct connection *connection)
{
    if (connection->server_is_ready &&
        (connection->server.input.size > 0 || stream_fill(&connection->server) || connection->server.ended))
        connection_drop_server(connection);
}

static bool advance_response(struct exchange *exchange)
{
    if (exchange->response_stage == RESPONSE_NONE)
        watch_idle_server(exchange->connection);
    if (exchange->connection->client.output.size > 0 || exchange->response_stage == RESPONSE_NONE)
        return false;
    return exchange->response_stage == RESPONSE_HEAD   ? read_response_head(exchange)
           : exchange->response_stage == RESPONSE_BODY ? read_response_body(exchange)
                                                       : conclude(exchange);
}

static bool step(struct connection *connection)
{
    static bool (*const advance_request[])(struct exchange *) = {[REQUEST_HEAD] = read_request_head,
                                                                 [REQUEST_HELD] = read_held_body,
                                                                 [REQUEST_AWAITS_SERVER] = begin_sending,
                                                                 [REQUEST_BODY] = send_request_body,
                                                                 [REQUEST_REFUSED] = discard_request_body};
    struct exchange *exchange = connection->exchange;
    bool moved = advance_response(exchange);
    if (!connection->is_over && connection->step == step)
        moved |= advance_request[exchange->request_stage](exchange);
    if (connection->is_over)
        return true;
    moved |= stream_flush(&connection->client) |
             (connection->server_is_ready && stream_flush(&connection->server));
    bool client_is_gone = connection->client.closed_for_writing || connection->client.broken;
    bool has_sent_all = exchange->request_stage == REQUEST_BODY && exchange->request_body.ended &&
                        connection->server.output.size == 0;
    if (has_sent_all && (client_is_gone || connection->job->closing))
        return connection_end(connection, false);
    return moved;
}

void exchange_begin(struct connection *connection)
{
    /* A tunnel that only waited for the server to speak first has nothing of its own to record. */
    if (connection->entry)
        connection->entry->count--;
    connection->entry = NULL;
    connection->exchange = memory_new(sizeof *connection->exchange);
    connection->exchange->connection = connection;
    connection->step = step;
}
