/* An agent's opening and closing of sessions. */
#pragma once

#include "gateway/gateway.h"
#include "gateway/requester.h"

/* `request` holds, optionally, capabilities, ttl and on_behalf_of. */
void sessions_open(struct gateway *gateway, const struct caller *caller, const value_t *request,
                   struct requester *requester);
/* `request` holds session. */
void sessions_close(struct gateway *gateway, const struct caller *caller, const value_t *request,
                    struct requester *requester);
