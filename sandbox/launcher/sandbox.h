/* One keeper and its sandbox, as the launcher sees them. Every wait for a keeper has a deadline, at which it
 * is killed; so a keeper that is slow or stuck costs only its own job. Nothing here blocks. */
#pragma once

#include "envelope/run.h"
#include "rpc/channel.h"
#include "tiers/tier.h"

enum sandbox_state {
    SANDBOX_PREPARING,
    SANDBOX_READY,
    /* Its keeper is killed or lost, and its processes may still be alive. */
    SANDBOX_DYING,
    /* The owner has heard the last of it, and its keeper is to exit. */
    SANDBOX_CLOSED,
};

struct sandbox;

/* `ready` comes at most once. Exactly one of the next four follows, unless the owner closes the sandbox
 * first. */
struct sandbox_events {
    void (*ready)(struct sandbox *sandbox, const char *platform);
    void (*unfit)(struct sandbox *sandbox, const char *reason);
    void (*ended)(struct sandbox *sandbox, struct run_report *report);
    /* The job has not started, and needs a sandbox with the host's present mounts. */
    void (*outdated)(struct sandbox *sandbox, struct run_request *request);
    /* The keeper has died without a report, and so has every process of the sandbox. */
    void (*lost)(struct sandbox *sandbox);
    /* Called in the new keeper, to wipe what it must not inherit. */
    void (*forked)(struct sandbox *sandbox);
    /* It is closed, and its keeper has been reaped. The sandbox is freed after this. */
    void (*gone)(struct sandbox *sandbox);
};

struct sandbox {
    TAILQ_ENTRY(sandbox) link;
    struct pool *pool;
    /* The pool's; NULL for a spare. */
    struct job *job;
    struct sandbox_kind kind;
    enum sandbox_state state;
    int64_t started_ms;

    const struct sandbox_events *events;
    struct event_base *loop;
    /* 0 once it has been reaped, when the id may be another process's. */
    pid_t keeper;
    struct channel *channel;
    int init_pidfd;
    /* For preparing, dying and closing. A job's deadline is the pool's. */
    struct timer *deadline;
};

/* `settings` has the `pool`, `kind`, `events` and `loop`, and for a keeper that is no spare the `job`.
 * Returns NULL on failure. */
struct sandbox *sandbox_start(const struct host *host, struct sandbox settings, struct error *error);
void sandbox_run(struct sandbox *sandbox, struct run_request *request);
void sandbox_cancel(struct sandbox *sandbox);
/* `lost` follows, unless the keeper's report is already on its way. */
void sandbox_kill(struct sandbox *sandbox);
/* Makes a living keeper remove its sandbox. */
void sandbox_close(struct sandbox *sandbox);
void sandbox_note_reaped(struct sandbox *sandbox);
