#include "frontend/mcp_over_rpc.h"

#include "mcp/methods.h"

#include <stdio.h>

struct carrier {
    struct mcp_outlet outlet;
    struct request *request;
};

static void on_parsed(struct mcp_outlet *outlet)
{
    connection_resume(((struct carrier *)outlet)->request->connection);
}

static void on_notification(struct mcp_outlet *outlet, struct span json)
{
    AUTO_WRITER parameters = {0};
    write_map(&parameters);
    put_string(&parameters, "message", json);
    request_notify(((struct carrier *)outlet)->request, "mcp.notification", &parameters);
}

static void on_finished(struct mcp_outlet *outlet, int status, struct span json)
{
    (void)status;
    struct carrier *carrier = (struct carrier *)outlet;
    AUTO_WRITER result = {0};
    write_map(&result);
    put_string(&result, "message", json);
    requester_answer(&carrier->request->requester, &result);
    free(carrier);
}

void mcp_carrier_serve(struct request *request, const value_t *parameters)
{
    struct connection *connection = request->connection;
    struct carrier *carrier = memory_new(sizeof *carrier);
    *carrier = (struct carrier){
        {connection, .on_parsed = on_parsed, .notify = on_notification, .finish = on_finished}, request};
    snprintf(carrier->outlet.client, sizeof carrier->outlet.client, "rpc %p", (void *)connection);
    connection->has_spoken_mcp = true;
    /* A cancellation must not overtake the call that it names. */
    connection_pause(connection);
    mcp_serve(connection->server->gateway, &connection->caller, field_bytes(parameters, "message"), NULL,
              &carrier->outlet);
}
