/* What one agent holds in the gateway, over all its connections. Closing one frees none of its requests. */
#pragma once

#include "frontend/server.h"

struct account {
    LIST_ENTRY(account) link;
    char agent[NAME_SIZE];
    /* Connections, open or closed, that point here. */
    size_t holders;
    size_t connections;
    size_t open_requests;
    size_t open_request_bytes;
};

/* Returns NULL if the agent has its share of the connections already. */
struct account *account_hold(struct server *server, const char *agent);
/* Takes NULL. */
void account_release(struct account *account);

/* Takes NULL, for a connection that is no agent's. */
bool account_is_overdrawn(const struct account *account);
