#include "frontend/rpc.h"

#include "base/memory.h"
#include "frontend/request.h"
#include "gateway/offload.h"

#define PARSING_COST_PER_VALUE 32

static const struct scan_limits anonymous_limits = {.bytes = 64 * KIB, .values = 4096};
static const struct scan_limits known_limits = {.bytes = 16 * MIB, .values = 262144};

/* After a broken message, no other can be found. */
static void refuse_stream(struct connection *connection, struct span input, const char *reason)
{
    request_refuse_stream(connection, input, reason);
    connection->finishing = true;
}

/* A large message, while it is parsed off the loop. It counts as an open request, since it may have to wait
 * behind its agent's other work. */
struct parsing {
    struct connection *connection;
    enum role role;
    struct buffer bytes;
    struct scan scanned;
    struct incoming incoming;
};

static void parse(void *context)
{
    struct parsing *parsing = context;
    request_parse(&parsing->incoming, parsing->role, buffer_span(&parsing->bytes));
}

static void end_parsing(struct parsing *parsing)
{
    connection_resume(parsing->connection);
    buffer_free(&parsing->bytes);
    free(parsing);
}

static void on_parsed(void *context)
{
    struct parsing *parsing = context;
    struct connection *connection = parsing->connection;
    connection_end_request(connection, connection->account, request_weight(&parsing->scanned));
    if (!connection->stream) {
        document_free(&parsing->incoming.document);
    } else if (request_dispatch(connection, &parsing->incoming, &parsing->scanned) < 0) {
        refuse_stream(connection, buffer_span(&parsing->bytes), parsing->incoming.error.text);
        connection->input.size = 0;
    }
    end_parsing(parsing);
}

static size_t parsing_cost(const struct scan *scanned)
{
    return offload_copying(scanned->offset + scanned->announced * PARSING_COST_PER_VALUE);
}

void rpc_take_large(struct connection *connection, struct scan scanned)
{
    struct parsing *parsing = memory_new(sizeof *parsing);
    *parsing = (struct parsing){connection, connection->role, connection->input, scanned};
    connection->input = (struct buffer){0};
    buffer_add(&connection->input, span_slice(buffer_span(&parsing->bytes), scanned.offset, SIZE_MAX));
    parsing->bytes.size = scanned.offset;
    connection_pause(connection);
    connection_begin_request(connection, connection->account, request_weight(&scanned));
    if (connection_has_room(connection, false)) {
        offload(connection->server->gateway, connection->caller.agent, parsing_cost(&scanned),
                (struct work){parse, on_parsed, parsing});
        return;
    }
    request_refuse_unparsed(connection, buffer_span(&parsing->bytes));
    connection_end_request(connection, connection->account, request_weight(&scanned));
    end_parsing(parsing);
}

size_t rpc_take(struct connection *connection, struct span input, struct scan *large)
{
    struct incoming incoming;
    enum scan_result found =
        scan_continue(&connection->scan, input,
                      connection->role == ROLE_ANONYMOUS ? anonymous_limits : known_limits, &incoming.error);
    if (found == SCAN_NEEDS_MORE)
        return 0;
    struct scan scanned = connection->scan;
    connection->scan = (struct scan){0};
    if (found == SCAN_COMPLETE && parsing_cost(&scanned) > 0) {
        *large = scanned;
        return 0;
    }
    if (found == SCAN_COMPLETE) {
        request_parse(&incoming, connection->role, span_slice(input, 0, scanned.offset));
        if (request_dispatch(connection, &incoming, &scanned) == 0)
            return scanned.offset;
    }
    refuse_stream(connection, input, incoming.error.text);
    return input.size;
}
