/* Connecting to a remote host: the only place where egress opens a connection. It goes to an address that has
 * been checked, or to the upstream proxy. */
#pragma once

#include "egress/remote_hosts.h"
#include "protocol/http_head.h"

struct dial;

/* Gets a connected socket that does not block, or -1 and the failure. The dial is over by then. */
typedef void dial_done_fn(void *context, int fd, const struct net_error *failure);

enum dial_purpose {
    DIAL_ANY_PROTOCOL,
    /* For a proxied remote host the socket is then the proxy's, and each request needs dial_address_to_proxy.
     */
    DIAL_PLAIN_HTTP,
};

/* `done` is never called before this returns. */
struct dial *dial_start(struct remote_host *remote, int port, enum dial_purpose purpose, dial_done_fn *done,
                        void *context);
/* Takes NULL. */
void dial_cancel(struct dial *dial);
void dial_address_to_proxy(const struct remote_host *remote, int port, struct http_head *request);
