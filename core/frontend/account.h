/* What one agent holds in the gateway, over all its connections. Closing one ends its waits, and no other
 * request. */
#pragma once

#include "frontend/server.h"

struct account {
    LIST_ENTRY(account) link;
    char agent[NAME_SIZE];
    /* Connections, open or closed, that point here. */
    size_t holders;
    size_t connections;
    /* Those of them whose client has stopped sending, and may be gone. */
    size_t half_closed;
    size_t open_requests;
    size_t open_request_bytes;
};

struct account *account_hold(struct server *server, const char *agent);
/* Takes NULL. */
void account_release(struct account *account);

/* Takes NULL, for a connection that is no agent's. A request that adds no work has a higher bound. */
bool account_is_overdrawn(const struct account *account, bool adds_no_work);
bool account_has_all_its_connections(const struct server *server, const struct account *account);
