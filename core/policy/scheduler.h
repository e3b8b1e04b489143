/* The order in which the worker answers, so that slow requests do not hold up quick ones.
 *
 * Nobody knows beforehand how long a rule will run. A request starts in the lane with the shortest quantum.
 * If it outlasts that, it is undone and queued in the next lane, and the last lane has no quantum. A run is
 * suspended whenever a quicker lane has work, but keeps a share of the processor. So replies may come in any
 * order. No write to a socket ever waits. */
#pragma once

#include "rpc/wire.h"

struct scheduler_client {
    /* Tells whether a request is a single run with a decision's budget. Others go straight to the last lane.
     */
    bool (*may_be_quick)(const struct message *request);
    /* May be called again for the same request. */
    int (*answer)(const struct message *request, struct writer *reply, struct error *error);
};

/* Serves the wire, and the socket that a `serve_matches` hands over, until both have been closed. */
void scheduler_run(struct wire *wire, struct scheduler_client client);
