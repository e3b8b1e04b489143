/* The launcher's keepers: a few prepared ahead, and one for each running job. */
#pragma once

#include "envelope/run.h"
#include "rpc/channel.h"
#include "tiers/tier.h"

struct pool;

struct pool_events {
    /* Called once, when the first sandbox is ready or has failed. `problem` is NULL if it is ready. */
    void (*probed)(void *owner, const char *problem);
    /* Called once for each job, when all its processes are dead. */
    void (*ended)(void *owner, int64_t ticket, struct run_report *report);
    /* Called in each new process, to wipe what it must not inherit. */
    void (*forked)(void *owner);
    void *owner;
};

struct pool *pool_new(struct event_base *loop, const struct host *host, struct pool_events events);

/* `ticket` names the job in the `ended` event. `envelope` is the request's, decoded. */
void pool_run(struct pool *pool, int64_t ticket, const value_t *envelope, struct run_request *request);
void pool_cancel(struct pool *pool, const char *action);

/* Ends every sandbox, and waits a short time for the keepers to remove them. */
void pool_close(struct pool *pool);
