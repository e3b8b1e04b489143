#include "launcher/pool.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "keeper/keeper.h"
#include "mount_table.h"
#include "rpc/loop.h"
#include "workspace/apply.h"
#include "workspace/owner_map.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define SPARE_SANDBOXES 4
/* Long enough for a quick job's reply to leave before the refill competes for a processor. */
#define REFILL_DELAY_MS 15
#define RETRY_DELAY_MS 1000
#define CLOSE_TIMEOUT_MS 2000
#define KEEPER_SOCKET 3

struct sandbox {
    TAILQ_ENTRY(sandbox) link;
    struct pool *pool;
    pid_t keeper;
    struct channel *channel;
    struct sandbox_kind kind;
    /* Open once the sandbox is ready. */
    int init_pidfd;
    /* Set once it has a job. */
    char *action;
    int64_t ticket;
    struct timer *deadline;
};

struct pool {
    struct event_base *loop;
    const struct host *host;
    struct pool_events events;
    TAILQ_HEAD(, sandbox) sandboxes;
    struct timer *refill;
    int mount_table;
    bool probed;
    /* What each tier was found to run on. */
    char platforms[TIER_COUNT][PLATFORM_SIZE];
    /* Whether a stronger tier is prepared ahead. After a failure it is not, until it has worked for a job. */
    bool is_pooled[TIER_COUNT];
};

static void report_probe(struct pool *pool, const char *problem)
{
    if (!pool->probed)
        pool->events.probed(pool->events.owner, problem);
    pool->probed = true;
}

static void report_failure(struct pool *pool, int64_t ticket, enum run_ending ending, const char *reason)
{
    AUTO_RUN_REPORT report = {0};
    run_report_end(&report, ending, reason);
    pool->events.ended(pool->events.owner, ticket, &report);
}

/* Closing the channel makes a living keeper remove its sandbox. */
static void discard(struct sandbox *sandbox)
{
    TAILQ_REMOVE(&sandbox->pool->sandboxes, sandbox, link);
    channel_free(sandbox->channel);
    fd_close(&sandbox->init_pidfd);
    timer_free(sandbox->deadline);
    free(sandbox->action);
    free(sandbox);
}

static void on_init_gone(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    struct sandbox *sandbox = context;
    if (sandbox->action) {
        apply_start_recovery(sandbox->pool->host);
        report_failure(sandbox->pool, sandbox->ticket, RUN_INTERRUPTED, NULL);
    }
    cgroup_remove(&sandbox->pool->host->cgroups, sandbox->keeper);
    timer_ensure(sandbox->pool->refill, RETRY_DELAY_MS);
    discard(sandbox);
}

/* The init dies with its keeper. Its pidfd becomes readable once the job's last process is gone. */
static void on_keeper_lost(void *owner, const char *reason)
{
    struct sandbox *sandbox = owner;
    report_probe(sandbox->pool, reason);
    channel_free(sandbox->channel);
    sandbox->channel = NULL;
    struct timeval now = {0};
    bool has_init = sandbox->init_pidfd >= 0;
    if (event_base_once(sandbox->pool->loop, sandbox->init_pidfd, has_init ? EV_READ : EV_TIMEOUT,
                        on_init_gone, sandbox, has_init ? NULL : &now) < 0)
        memory_exhausted();
}

static void on_ready(void *owner, struct message *request)
{
    struct sandbox *sandbox = owner;
    sandbox->init_pidfd = fd_list_take(&request->fds, 0);
    snprintf(sandbox->pool->platforms[sandbox->kind.tier], PLATFORM_SIZE, "%s",
             value_bytes(request->body).data);
    sandbox->pool->is_pooled[sandbox->kind.tier] = true;
    report_probe(sandbox->pool, NULL);
    if (!sandbox->action || sandbox->kind.tier == TIER_MICROVM)
        timer_ensure(sandbox->pool->refill, 0);
}

static void on_unfit(void *owner, struct message *request)
{
    struct sandbox *sandbox = owner;
    const char *reason = value_bytes(request->body).data;
    report_probe(sandbox->pool, reason);
    sandbox->pool->platforms[sandbox->kind.tier][0] = '\0';
    sandbox->pool->is_pooled[sandbox->kind.tier] = false;
    if (sandbox->action)
        report_failure(sandbox->pool, sandbox->ticket,
                       sandbox->kind.tier == TIER_NAMESPACE ? RUN_SANDBOX_ERROR : RUN_ISOLATION_UNAVAILABLE,
                       reason);
    else if (sandbox->kind.tier == TIER_MICROVM)
        log_line("warning: no microVM can be started: %s", reason);
    discard(sandbox);
}

static void on_ended(void *owner, struct message *request)
{
    struct sandbox *sandbox = owner;
    struct pool *pool = sandbox->pool;
    AUTO_RUN_REPORT report = {0};
    run_report_decode(&report, request);
    pool->events.ended(pool->events.owner, sandbox->ticket, &report);
    discard(sandbox);
}

static const struct channel_request keeper_requests[] = {
    {"ready", on_ready}, {"unfit", on_unfit}, {"owner_map", owner_map_take}, {"ended", on_ended}, {0}};

static _Noreturn void become_keeper(struct pool *pool, struct sandbox_kind kind, int socket)
{
    pool->events.forked(pool->events.owner);
    signal(SIGCHLD, SIG_DFL);
    if ((socket != KEEPER_SOCKET && dup3(socket, KEEPER_SOCKET, O_CLOEXEC) < 0) ||
        owner_map_close_others(KEEPER_SOCKET + 1) < 0)
        _exit(1);
    memcpy(kind.platform, pool->platforms[kind.tier], PLATFORM_SIZE);
    keeper_main(pool->host, kind, KEEPER_SOCKET);
}

static struct sandbox *add_sandbox(struct pool *pool, struct sandbox_kind kind, struct error *error)
{
    int sockets[2];
    pid_t keeper = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0) {
        keeper = fork();
        if (keeper == 0)
            become_keeper(pool, kind, sockets[1]);
        fd_close(&sockets[1]);
        if (keeper < 0)
            fd_close(&sockets[0]);
    }
    if (keeper < 0) {
        error_format_errno(error, "start a keeper");
        return NULL;
    }
    struct sandbox *sandbox = memory_new(sizeof *sandbox);
    *sandbox = (struct sandbox){.pool = pool, .keeper = keeper, .kind = kind, .init_pidfd = -1};
    sandbox->channel = channel_new(pool->loop, sockets[0], keeper_requests, on_keeper_lost, sandbox);
    TAILQ_INSERT_TAIL(&pool->sandboxes, sandbox, link);
    return sandbox;
}

static bool is_spare(const struct sandbox *sandbox)
{
    return !sandbox->action && sandbox->channel;
}

struct spares {
    int64_t ready;
    int64_t preparing;
};

static struct spares count_spares(const struct pool *pool, struct sandbox_kind kind)
{
    struct spares spares = {0};
    const struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &pool->sandboxes, link) {
        if (is_spare(sandbox) && tier_serves(&sandbox->kind, &kind))
            ++*(sandbox->init_pidfd < 0 ? &spares.preparing : &spares.ready);
    }
    return spares;
}

/* Prepares one at a time: each that becomes ready asks for the next. */
static void refill_kind(struct pool *pool, struct sandbox_kind kind, int64_t wanted)
{
    struct spares spares = count_spares(pool, kind);
    struct error error;
    if (spares.preparing == 0 && spares.ready < wanted && !add_sandbox(pool, kind, &error))
        report_probe(pool, error.text);
}

static void refill(void *context)
{
    struct pool *pool = context;
    refill_kind(pool, (struct sandbox_kind){TIER_NAMESPACE}, SPARE_SANDBOXES);
    if (pool->is_pooled[TIER_GVISOR])
        refill_kind(pool, (struct sandbox_kind){TIER_GVISOR, true}, 1);
    if (pool->probed && pool->is_pooled[TIER_MICROVM])
        refill_kind(pool, tier_pooled_machine(pool->host), pool->host->vm_pool);
}

/* A keeper sees the mounts that the host had when it was forked, and the host may have changed them. */
static struct sandbox *take_spare(struct pool *pool, const struct sandbox_kind *kind)
{
    struct pollfd changes = {.fd = pool->mount_table, .events = POLLPRI};
    bool outdated = poll(&changes, 1, 0) > 0;
    if (outdated)
        mount_table_remember();
    for (struct sandbox *sandbox = TAILQ_FIRST(&pool->sandboxes), *next; sandbox; sandbox = next) {
        next = TAILQ_NEXT(sandbox, link);
        if (is_spare(sandbox) && !outdated && tier_serves(&sandbox->kind, kind))
            return sandbox;
        if (is_spare(sandbox) && outdated)
            discard(sandbox);
    }
    return NULL;
}

static void end_overdue(void *context)
{
    struct sandbox *sandbox = context;
    if (!sandbox->channel)
        return;
    log_line("action %s: its keeper is overdue, and is killed", sandbox->action);
    kill(sandbox->keeper, SIGKILL);
}

void pool_run(struct pool *pool, int64_t ticket, const char *action, struct sandbox_kind kind,
              struct run_request *request)
{
    struct error error;
    struct sandbox *sandbox = take_spare(pool, &kind);
    if (!sandbox && !(sandbox = add_sandbox(pool, kind, &error))) {
        report_failure(pool, ticket, RUN_SANDBOX_ERROR, error.text);
        return;
    }
    sandbox->action = string_copy(action);
    sandbox->ticket = ticket;
    sandbox->deadline = timer_new(pool->loop, end_overdue, sandbox);
    timer_start(sandbox->deadline, request->timeout_ms);
    AUTO_WRITER body = {0};
    AUTO_FD_LIST fds = {0};
    run_request_encode(request, &body, &fds);
    channel_call(sandbox->channel, "run", writer_finish(&body), &fds, NULL, NULL);
    if (count_spares(pool, (struct sandbox_kind){TIER_NAMESPACE}).ready < SPARE_SANDBOXES / 2)
        timer_start(pool->refill, 0);
    else
        timer_ensure(pool->refill, REFILL_DELAY_MS);
}

void pool_cancel(struct pool *pool, const char *action)
{
    struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &pool->sandboxes, link) {
        if (sandbox->channel && sandbox->action && strcmp(sandbox->action, action) == 0)
            channel_call(sandbox->channel, "cancel", span_of(""), NULL, NULL, NULL);
    }
}

static void reap(evutil_socket_t signal, short events, void *context)
{
    (void)signal;
    (void)events;
    const struct pool *pool = context;
    bool was_killed = false;
    for (int status; waitpid(-1, &status, WNOHANG) > 0;)
        was_killed |= WIFSIGNALED(status);
    /* A keeper that is killed after its report has no sandbox here any more, and leaves its cgroup. */
    if (was_killed)
        cgroup_sweep(&pool->host->cgroups);
}

/* The sandboxes of a launcher that was killed may still have been ending when this one started. */
static void sweep(void *context)
{
    const struct pool *pool = context;
    cgroup_sweep(&pool->host->cgroups);
}

struct pool *pool_new(struct event_base *loop, const struct host *host, struct pool_events events)
{
    struct pool *pool = memory_new(sizeof *pool);
    *pool = (struct pool){.loop = loop, .host = host, .events = events};
    TAILQ_INIT(&pool->sandboxes);
    pool->is_pooled[TIER_MICROVM] = tier_check(host, TIER_MICROVM, &(struct error){""}) == 0;
    pool->mount_table = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    if (pool->mount_table >= 0)
        mount_table_remember();
    event_add(loop_event(loop, SIGCHLD, EV_SIGNAL | EV_PERSIST, reap, pool), NULL);
    pool->refill = timer_new(loop, refill, pool);
    timer_start(pool->refill, 0);
    timer_start(timer_new(loop, sweep, pool), CLOSE_TIMEOUT_MS);
    return pool;
}

void pool_close(struct pool *pool)
{
    for (struct sandbox *sandbox = TAILQ_FIRST(&pool->sandboxes), *next; sandbox; sandbox = next) {
        next = TAILQ_NEXT(sandbox, link);
        discard(sandbox);
    }
    int64_t deadline = clock_steady_ms() + CLOSE_TIMEOUT_MS;
    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG)) >= 0 && clock_steady_ms() < deadline;) {
        if (reaped == 0)
            poll(NULL, 0, 1);
    }
    sweep(pool);
}
