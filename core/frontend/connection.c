#include "frontend/connection.h"

#include "base/clock.h"
#include "base/memory.h"
#include "frontend/http.h"
#include "frontend/request.h"
#include "mcp/methods.h"
#include "rpc/loop.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>

#define HELLO_DEADLINE_MS (5 * SECOND_MS)
#define WRITE_TIMEOUT_MS (60 * SECOND_MS)
/* Beyond any of these three, nothing more is read from the client. */
#define MOST_OPEN_REQUESTS 256
#define MOST_OPEN_REQUEST_BYTES (32 * MIB)
#define MOST_UNSENT_BYTES MIB
/* Beyond this, in the buffers of all of one agent's connections, the one that grows is closed. */
#define MOST_BYTES_PER_AGENT (256 * MIB)

static const struct scan_limits stranger_limits = {.bytes = 64 * KIB, .values = 4096};
static const struct scan_limits known_limits = {.bytes = 16 * MIB, .values = 262144};

static void release(struct connection *connection)
{
    if (--connection->holders > 0)
        return;
    account_release(connection->account);
    http_visit_free(connection->visit);
    buffer_free(&connection->input);
    free(connection);
}

static void forsake(evutil_socket_t fd, short events, void *connection)
{
    (void)fd;
    (void)events;
    mcp_forsake(connection);
    release(connection);
}

static void forsake_soon(struct connection *connection)
{
    connection->holders++;
    if (event_base_once(connection->server->gateway->loop, -1, EV_TIMEOUT, forsake, connection, NULL) < 0)
        memory_exhausted();
}

static void shut(struct connection *connection)
{
    SSL *session = bufferevent_openssl_get_ssl(connection->stream);
    if (session && SSL_is_init_finished(session))
        SSL_shutdown(session);
    bufferevent_free(connection->stream);
    connection->stream = NULL;
    timer_free(connection->hello_deadline);
    timer_free(connection->resumption);
    TAILQ_REMOVE(&connection->server->connections, connection, link);
    connection->server->connection_count--;
    if (connection->account)
        connection->account->connections--;
    /* Not at once, because this may be deep inside the handling of one of them. */
    if (connection->has_spoken_mcp)
        forsake_soon(connection);
}

void connection_close(struct connection *connection)
{
    if (!connection->stream)
        return;
    shut(connection);
    release(connection);
}

static size_t unsent_bytes(const struct connection *connection)
{
    return evbuffer_get_length(bufferevent_get_output(connection->stream));
}

static size_t held_bytes(const struct connection *connection)
{
    return connection->input.size + http_held_bytes(connection->visit) + unsent_bytes(connection);
}

static bool is_greedy(const struct connection *connection)
{
    if (held_bytes(connection) < MIB)
        return false;
    size_t total = 0;
    const struct connection *other;
    TAILQ_FOREACH (other, &connection->server->connections, link) {
        if (other->account == connection->account)
            total += held_bytes(other);
    }
    return total > MOST_BYTES_PER_AGENT;
}

static bool may_take_request(const struct connection *connection)
{
    return connection->stream && !connection->waits_for_request &&
           connection->open_requests < MOST_OPEN_REQUESTS &&
           connection->open_request_bytes < MOST_OPEN_REQUEST_BYTES &&
           unsent_bytes(connection) < MOST_UNSENT_BYTES;
}

/* Returns the size of the message that it handled, or 0. After a broken one, none can be found. */
static size_t take_message(struct connection *connection, struct span input)
{
    if (connection->speaks_http)
        return http_take(connection, input);
    struct error error;
    enum scan_result found = scan_continue(
        &connection->scan, input, connection->role == ROLE_STRANGER ? stranger_limits : known_limits, &error);
    if (found == SCAN_NEEDS_MORE)
        return 0;
    struct scan scanned = connection->scan;
    connection->scan = (struct scan){0};
    if (found == SCAN_COMPLETE &&
        request_dispatch(connection, span_slice(input, 0, scanned.offset), scanned.announced, &error) == 0)
        return scanned.offset;
    request_refuse_stream(connection, input, error.text);
    connection->finishing = true;
    return input.size;
}

static void process(void *context)
{
    struct connection *connection = context;
    size_t used = 0;
    connection->holders++;
    for (size_t size = 1; size > 0 && used < connection->input.size && may_take_request(connection);
         used += size)
        size = take_message(connection, span_slice(buffer_span(&connection->input), used, SIZE_MAX));
    if (used > 0)
        buffer_consume(&connection->input, used);
    if (connection->stream) {
        /* An HTTP client cancels by going away, which only reading shows. */
        bool reads = !connection->finishing && (may_take_request(connection) ||
                                                (connection->speaks_http && connection->input.size == 0));
        if (reads != !!(bufferevent_get_enabled(connection->stream) & EV_READ))
            (reads ? bufferevent_enable : bufferevent_disable)(connection->stream, EV_READ);
        if ((connection->finishing && connection->open_requests == 0 && unsent_bytes(connection) == 0) ||
            is_greedy(connection)) {
            shut(connection);
            connection->holders--;
        }
    }
    release(connection);
}

static void on_readable(struct bufferevent *stream, void *context)
{
    struct connection *connection = context;
    size_t size = evbuffer_get_length(bufferevent_get_input(stream));
    connection->input.size += bufferevent_read(stream, buffer_reserve(&connection->input, size), size);
    process(connection);
}

static void on_flushed(struct bufferevent *stream, void *connection)
{
    (void)stream;
    process(connection);
}

/* A client that has only closed its own half still gets its replies. */
static void on_event(struct bufferevent *stream, short what, void *context)
{
    (void)stream;
    struct connection *connection = context;
    if (what == (BEV_EVENT_READING | BEV_EVENT_EOF)) {
        connection->finishing = true;
        if (connection->has_spoken_mcp)
            forsake_soon(connection);
        process(connection);
    } else if (what != BEV_EVENT_CONNECTED) {
        connection_close(connection);
    }
}

static void on_hello_overdue(void *connection)
{
    connection_close(connection);
}

struct connection *connection_open(struct server *server, struct bufferevent *stream, enum role role,
                                   const struct peer *peer)
{
    struct connection *connection = memory_new(sizeof *connection);
    *connection =
        (struct connection){.server = server, .stream = stream, .holders = 1, .role = role, .peer = *peer};
    connection->resumption = timer_new(server->gateway->loop, process, connection);
    connection->hello_deadline = timer_new(server->gateway->loop, on_hello_overdue, connection);
    if (role == ROLE_STRANGER)
        timer_start(connection->hello_deadline, HELLO_DEADLINE_MS);
    TAILQ_INSERT_TAIL(&server->connections, connection, link);
    server->connection_count++;
    struct timeval write_timeout = clock_interval(WRITE_TIMEOUT_MS);
    bufferevent_set_timeouts(stream, NULL, &write_timeout);
    bufferevent_set_max_single_write(stream, 256 * KIB);
    bufferevent_setcb(stream, on_readable, on_flushed, on_event, connection);
    bufferevent_enable(stream, EV_READ | EV_WRITE);
    return connection;
}

int connection_become_agent(struct connection *connection, const struct caller *caller)
{
    if (connection->stream && connection->account) {
        connection->account->connections--;
        account_release(connection->account);
    }
    if (!connection->stream || !(connection->account = account_hold(connection->server, caller->agent)))
        return -1;
    connection->account->connections++;
    connection->role = ROLE_AGENT;
    connection->caller = *caller;
    connection->session_is_over = false;
    timer_stop(connection->hello_deadline);
    return 0;
}

void connection_send(struct connection *connection, struct span message)
{
    if (connection->stream &&
        (bufferevent_write(connection->stream, message.data, message.size) < 0 || is_greedy(connection)))
        connection_close(connection);
}

void connection_begin_request(struct connection *connection, struct account *account, size_t weight)
{
    if (account) {
        account->open_requests++;
        account->open_request_bytes += weight;
    }
    connection->holders++;
    connection->open_requests++;
    connection->open_request_bytes += weight;
}

void connection_end_request(struct connection *connection, struct account *account, size_t weight)
{
    if (account) {
        account->open_requests--;
        account->open_request_bytes -= weight;
    }
    connection->open_requests--;
    connection->open_request_bytes -= weight;
    connection->waits_for_request &= connection->open_requests > 0;
    /* Through the loop, because this may be deep inside the handling of another request. */
    if (connection->stream &&
        (connection->speaks_http || !(bufferevent_get_enabled(connection->stream) & EV_READ)))
        timer_start(connection->resumption, 0);
    release(connection);
}
