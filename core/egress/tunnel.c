#include "egress/tunnel.h"

#include "base/memory.h"
#include "egress/exchange.h"
#include "egress/splice.h"
#include "protocol/sniff.h"
#include "protocol/tls_hello.h"

/* A client that is silent for this long is waiting for the server to speak first. */
#define SILENCE_MS 20
/* And one that stops for this long within its opening speaks something else than it seemed to. */
#define STALL_MS 1000
#define MAX_OPENING_SIZE (128 * KIB)

struct tunnel {
    bool wants_server;
    /* Until the opening is settled, the client's input keeps all of it, and this much has been passed on. */
    bool is_settled;
    size_t passed;
    struct splice up;
    struct splice down;
};

void tunnel_free(struct tunnel *tunnel)
{
    if (!tunnel)
        return;
    splice_close(&tunnel->up);
    splice_close(&tunnel->down);
    free(tunnel);
}

/* Returns 1 if the hello names the remote host, and 0 while it is incomplete. */
static int check_hello(const struct connection *connection, struct net_error *failure)
{
    const struct remote_host *remote = connection->remote;
    struct ip_address literal;
    AUTO_BUFFER name = {0};
    enum hello_result result = tls_hello_read(buffer_span(&connection->client.input), &name);
    if (result == HELLO_NEEDS_MORE && !connection->client.ended)
        return 0;
    if (result != HELLO_COMPLETE)
        return net_error_deny(failure, "ambiguous_request", "The TLS hello to %s is malformed.",
                              remote->host);
    if (name.size == 0 && !ip_parse(span_of(remote->host), &literal))
        return net_error_deny(failure, "name_mismatch", "A TLS client must name %s as its server, by SNI.",
                              remote->host);
    if (name.size > 0 && !remote_is_named(remote, buffer_span(&name)))
        return net_error_deny(failure, "name_mismatch", "A connection to %s may not ask for the server %s.",
                              remote->host, buffer_text(&name));
    return 1;
}

static bool pass_opening(struct connection *connection, bool settles)
{
    struct tunnel *tunnel = connection->tunnel;
    struct span fresh = span_slice(buffer_span(&connection->client.input), tunnel->passed, SIZE_MAX);
    bool moved = settles || fresh.size > 0 || !tunnel->wants_server;
    buffer_add(&connection->server.output, fresh);
    tunnel->passed += fresh.size;
    tunnel->wants_server = true;
    tunnel->is_settled = settles;
    if (settles)
        buffer_free(&connection->client.input);
    return moved;
}

static bool read_opening(struct connection *connection)
{
    struct tunnel *tunnel = connection->tunnel;
    struct stream *client = &connection->client;
    struct net_error failure;
    bool moved = stream_fill(client), is_last = client->ended || client->input.size > MAX_OPENING_SIZE;
    if (moved && client->input.size > 0)
        connection_set_alarm(connection, STALL_MS);
    enum sniffed protocol = sniff_protocol(buffer_span(&client->input));
    if (protocol == SNIFFED_HTTP && tunnel->passed == 0) {
        exchange_begin(connection);
        return true;
    }
    if (protocol == SNIFFED_HTTP) {
        net_error_format(&failure, true, "ambiguous_request",
                         "The first line of an HTTP request came in pieces.");
        return connection_cut(connection, &failure);
    }
    int verdict =
        protocol == SNIFFED_TLS ? check_hello(connection, &failure) : protocol == SNIFFED_OTHER || is_last;
    if (verdict < 0)
        return connection_cut(connection, &failure);
    bool holds = protocol == SNIFFED_TLS || (protocol == SNIFFED_UNDECIDED && !connection->alarm_has_rung);
    return verdict == 0 && holds ? moved : pass_opening(connection, verdict > 0) || moved;
}

/* Returns whether anything moved. */
static bool relay(struct connection *connection, struct splice *splice, struct stream *from,
                  struct stream *to)
{
    size_t waiting = to->output.size;
    bool moved = stream_flush(to), is_up = to == &connection->server;
    size_t count = waiting - to->output.size;
    if (to->output.size == 0 && (!is_up || connection->tunnel->is_settled)) {
        moved |= splice_step(splice, from, to, (size_t)connection->job->traffic_left + 1, &count);
        if (from->ended && splice->held == 0)
            moved |= from->broken ? connection_end(connection, true) : stream_finish(to);
    }
    if (count > 0)
        job_spend(connection->job, connection->entry, is_up ? count : 0, is_up ? 0 : count);
    return moved;
}

static bool step(struct connection *connection)
{
    struct tunnel *tunnel = connection->tunnel;
    struct net_error failure;
    bool moved = !tunnel->is_settled && read_opening(connection);
    if (connection->is_over || connection->exchange || !tunnel->wants_server)
        return moved;
    int reached = job_check_traffic(connection->job, &failure) < 0
                      ? -1
                      : connection_reach_server(connection, DIAL_ANY_PROTOCOL, &failure);
    if (reached <= 0)
        return reached < 0 ? connection_cut(connection, &failure) : moved;
    if (!connection->entry)
        connection->entry = connection_note(connection, NULL);
    moved |= relay(connection, &tunnel->up, &connection->client, &connection->server);
    moved |=
        !connection->is_over && relay(connection, &tunnel->down, &connection->server, &connection->client);
    if (connection->server.closed_for_writing &&
        (connection->client.closed_for_writing || connection->job->closing))
        return connection_end(connection, false);
    return moved;
}

void tunnel_begin(struct connection *connection)
{
    connection->tunnel = memory_new(sizeof *connection->tunnel);
    connection->step = step;
    connection_set_alarm(connection, SILENCE_MS);
}
