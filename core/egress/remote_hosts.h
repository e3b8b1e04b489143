/* The hosts that one job has asked for, each with the address that stands for it inside the sandbox. */
#pragma once

#include "egress/egress.h"
#include "egress/grants.h"

struct site {
    struct egress *egress;
    char *host;
    struct ip_address inner;
    struct route route;
    struct lookup *lookup;
    /* Made when they are first needed. */
    X509 *certificate;
    X509_STORE *trusted;
};

/* Zeroed but for the first two. */
struct sites {
    struct egress *egress;
    const struct grants *grants;
    size_t count;
    struct site **all;
};

/* Finds or adds a granted host. Returns NULL when a job has asked for too many. */
struct site *sites_get(struct sites *sites, const char *host);
/* The site that a connection to this address and port is meant for, or NULL. */
struct site *sites_at(const struct sites *sites, const struct ip_address *inner, int port);
void sites_free(struct sites *sites);

/* Tells whether a name that a client sent means this site. Case and a final dot do not count. */
bool site_is_named(const struct site *site, struct span name);
bool site_is_proxied(const struct site *site);
X509_STORE *site_trusted(struct site *site);
