/* Connecting to a site: the only place where egress opens a connection. It goes to an address that has been
 * checked, or to the upstream proxy. */
#pragma once

#include "egress/remote_hosts.h"
#include "protocol/http_head.h"

struct dial;

/* Gets a connected socket that does not block, or -1 and the problem. The dial is over by then. */
typedef void dial_done_fn(void *context, int fd, const struct problem *problem);

enum dial_purpose {
    DIAL_ANY_PROTOCOL,
    /* For a proxied site the socket is then the proxy's, and each request needs dial_address_to_proxy. */
    DIAL_PLAIN_HTTP,
};

/* `done` is never called before this returns. */
struct dial *dial_start(struct site *site, int port, enum dial_purpose purpose, dial_done_fn *done,
                        void *context);
/* Takes NULL. */
void dial_cancel(struct dial *dial);
void dial_address_to_proxy(const struct site *site, int port, struct http_head *request);
