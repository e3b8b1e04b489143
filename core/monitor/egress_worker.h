/* Starting the egress process, and keeping it told of the host's name servers. */
#pragma once

#include "crypto/crypto.h"
#include "monitor/network_settings.h"
#include "rpc/channel.h"

struct egress_worker {
    struct event_base *loop;
    const struct network_options *options;
    struct document settings;
    struct timer *resolver_check;
    struct digest resolver_digest;

    /* 0 when none is running. */
    pid_t pid;
    struct channel *channel;
    bool is_ready;
    /* The gateway's end of its channel to egress, until it is offered. */
    int gateway_socket;
    struct digest key;
};

/* Reads the settings, which hold for every start. */
int egress_worker_init(struct egress_worker *egress, struct event_base *loop,
                       const struct network_options *options, struct error *error);
int egress_worker_start(struct egress_worker *egress, struct error *error);
void egress_worker_offer(struct egress_worker *egress, struct channel *gateway);
void egress_worker_end(struct egress_worker *egress);
