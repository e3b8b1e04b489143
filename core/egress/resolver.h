/* Finding the real addresses of a name. This process reads no file, so the monitor sends the host's settings.
 */
#pragma once

#include "protocol/ip_address.h"
#include "rpc/loop.h"
#include "rpc/value.h"

#include <sys/queue.h>

#define LOOKUP_MAX_ADDRESSES 16

struct resolver;

struct lookup_waiter {
    LIST_ENTRY(lookup_waiter) link;
    bool is_waiting;
    void (*done)(void *context);
    void *context;
};

/* Once it has found addresses it keeps them, so that a name cannot be pointed elsewhere after its check. */
struct lookup {
    struct resolver *resolver;
    char *name;
    size_t count;
    /* IPv4 first. */
    struct ip_address addresses[LOOKUP_MAX_ADDRESSES];
    bool is_running;
    bool is_abandoned;
    LIST_HEAD(, lookup_waiter) waiters;
};

struct resolver *resolver_new(struct event_base *loop);
/* `settings` holds the texts `resolv_conf` and `hosts`. */
void resolver_configure(struct resolver *resolver, const value_t *settings);

/* `name` may be an address. */
struct lookup *lookup_new(struct resolver *resolver, const char *name);
/* Calls the waiter, perhaps before it returns. The lookup then has addresses, or none if it failed. */
void lookup_await(struct lookup *lookup, struct lookup_waiter *waiter);
void lookup_leave(struct lookup_waiter *waiter);
/* Takes NULL. No waiter may be left. */
void lookup_free(struct lookup *lookup);
