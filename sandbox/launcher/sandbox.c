#include "launcher/sandbox.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "keeper/keeper.h"
#include "rpc/loop.h"
#include "workspace/owner_map.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define KEEPER_SOCKET 3
/* A keeper that can still act gives up by itself, with a reason, before the launcher does. */
#define PREPARING_MARGIN_MS (5 * SECOND_MS)
#define CLOSING_LIMIT_MS (30 * SECOND_MS)
/* A keeper that waits for a disk may outlive its kill for long, with its socket open. */
#define DYING_LIMIT_MS SECOND_MS

static void free_if_gone(struct sandbox *sandbox)
{
    if (sandbox->state != SANDBOX_CLOSED || sandbox->keeper)
        return;
    sandbox->events->gone(sandbox);
    timer_free(sandbox->deadline);
    free(sandbox);
}

void sandbox_close(struct sandbox *sandbox)
{
    sandbox->state = SANDBOX_CLOSED;
    channel_free(sandbox->channel);
    sandbox->channel = NULL;
    fd_close(&sandbox->init_pidfd);
    timer_start(sandbox->deadline, CLOSING_LIMIT_MS);
    free_if_gone(sandbox);
}

void sandbox_note_reaped(struct sandbox *sandbox)
{
    sandbox->keeper = 0;
    free_if_gone(sandbox);
}

/* The init dies with its keeper, but need not wait for one that is slow to die. */
static void kill_processes(const struct sandbox *sandbox)
{
    if (sandbox->keeper)
        kill(sandbox->keeper, SIGKILL);
    if (sandbox->init_pidfd >= 0)
        syscall(SYS_pidfd_send_signal, sandbox->init_pidfd, SIGKILL, NULL, 0);
}

void sandbox_kill(struct sandbox *sandbox)
{
    if (sandbox->state > SANDBOX_READY)
        return;
    sandbox->state = SANDBOX_DYING;
    kill_processes(sandbox);
    timer_start(sandbox->deadline, DYING_LIMIT_MS);
}

static void on_init_gone(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    struct sandbox *sandbox = context;
    sandbox->events->lost(sandbox);
    sandbox_close(sandbox);
}

/* The init's pidfd becomes readable once the job's last process is gone. */
static void on_keeper_lost(void *owner, const char *reason)
{
    (void)reason;
    struct sandbox *sandbox = owner;
    sandbox->state = SANDBOX_DYING;
    kill_processes(sandbox);
    timer_stop(sandbox->deadline);
    channel_free(sandbox->channel);
    sandbox->channel = NULL;
    struct timeval now = {0};
    bool has_init = sandbox->init_pidfd >= 0;
    if (event_base_once(sandbox->loop, sandbox->init_pidfd, has_init ? EV_READ : EV_TIMEOUT, on_init_gone,
                        sandbox, has_init ? NULL : &now) < 0)
        memory_exhausted();
}

static void on_deadline(void *context)
{
    struct sandbox *sandbox = context;
    if (sandbox->state == SANDBOX_DYING) {
        on_keeper_lost(sandbox, NULL);
        return;
    }
    bool is_closed = sandbox->state == SANDBOX_CLOSED;
    log_line("warning: a keeper took too long to %s its sandbox, and is killed",
             is_closed ? "remove" : "prepare");
    if (is_closed)
        kill_processes(sandbox);
    else
        sandbox_kill(sandbox);
}

static void on_ready(void *owner, struct message *request)
{
    struct sandbox *sandbox = owner;
    fd_close(&sandbox->init_pidfd);
    sandbox->init_pidfd = fd_list_take(&request->fds, 0);
    if (sandbox->state != SANDBOX_PREPARING)
        return;
    sandbox->state = SANDBOX_READY;
    timer_stop(sandbox->deadline);
    sandbox->events->ready(sandbox, value_bytes(request->body).data);
}

static void on_unfit(void *owner, struct message *request)
{
    struct sandbox *sandbox = owner;
    sandbox->events->unfit(sandbox, value_bytes(request->body).data);
    sandbox_close(sandbox);
}

static void on_ended(void *owner, struct message *request)
{
    struct sandbox *sandbox = owner;
    AUTO_RUN_REPORT report = {0};
    run_report_decode(&report, request);
    sandbox->events->ended(sandbox, &report);
    sandbox_close(sandbox);
}

static void on_outdated(void *owner, struct message *message)
{
    struct sandbox *sandbox = owner;
    AUTO_RUN_REQUEST request = {RUN_REQUEST_EMPTY};
    run_request_decode(&request, message);
    sandbox->events->outdated(sandbox, &request);
    sandbox_close(sandbox);
}

static const struct channel_request keeper_requests[] = {
    {"ready", on_ready},           {"unfit", on_unfit},       {"ended", on_ended},
    {"owner_map", owner_map_take}, {"outdated", on_outdated}, {0}};

static _Noreturn void become_keeper(const struct host *host, struct sandbox *sandbox, int socket)
{
    sandbox->events->forked(sandbox);
    signal(SIGCHLD, SIG_DFL);
    if ((socket != KEEPER_SOCKET && dup3(socket, KEEPER_SOCKET, O_CLOEXEC) < 0) ||
        owner_map_close_others(KEEPER_SOCKET + 1) < 0)
        _exit(1);
    keeper_main(host, sandbox->kind, !sandbox->job, KEEPER_SOCKET);
}

struct sandbox *sandbox_start(const struct host *host, struct sandbox settings, struct error *error)
{
    int sockets[2];
    settings.keeper = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0) {
        settings.keeper = fork();
        if (settings.keeper == 0)
            become_keeper(host, &settings, sockets[1]);
        fd_close(&sockets[1]);
        if (settings.keeper < 0)
            fd_close(&sockets[0]);
    }
    if (settings.keeper < 0) {
        error_format_errno(error, "start a keeper");
        return NULL;
    }
    struct sandbox *sandbox = memory_new(sizeof *sandbox);
    *sandbox = settings;
    sandbox->started_ms = clock_steady_ms();
    sandbox->init_pidfd = -1;
    sandbox->channel = channel_new(sandbox->loop, sockets[0], keeper_requests, on_keeper_lost, sandbox);
    sandbox->deadline = timer_new(sandbox->loop, on_deadline, sandbox);
    timer_start(sandbox->deadline, KEEPER_PREPARE_LIMIT_MS + PREPARING_MARGIN_MS +
                                       (sandbox->kind.tier == TIER_MICROVM ? KEEPER_BOOT_LIMIT_MS : 0));
    return sandbox;
}

void sandbox_run(struct sandbox *sandbox, struct run_request *request)
{
    AUTO_WRITER body = {0};
    AUTO_FD_LIST fds = {0};
    run_request_encode(request, &body, &fds);
    channel_call(sandbox->channel, "run", writer_finish(&body), &fds, NULL, NULL);
}

void sandbox_cancel(struct sandbox *sandbox)
{
    if (sandbox->channel)
        channel_call(sandbox->channel, "cancel", span_of(""), NULL, NULL, NULL);
}
