/* The gateway process: puts the front ends, the road and the store together, and serves the monitor. */
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "confine/workers.h"
#include "frontend/server.h"
#include "gateway/api/failed_logins.h"
#include "gateway/api/reload.h"
#include "gateway/api/sessions.h"
#include "gateway/jobs/network.h"
#include "gateway/jobs/sandbox.h"
#include "gateway/pipeline/pipeline.h"
#include "gateway/tasks/approvals.h"
#include "gateway/tasks/checkpoints.h"
#include "gateway/tasks/maintenance.h"
#include "gateway/tasks/notifications.h"
#include "gateway/tasks/revocations.h"
#include "gateway/tasks/workflows.h"
#include "mcp/methods.h"
#include "patch/patch.h"
#include "rpc/loop.h"
#include "rpc/worker.h"

#include <sys/stat.h>

#define DECISION_SLOTS 32
#define DECISION_SLOTS_PER_AGENT 4
#define MEMORY_SLOTS 8
#define MEMORY_SLOTS_PER_AGENT 2
/* On a stop, jobs get this long to end by themselves, and replies get until the second deadline to leave. */
#define STOP_GRACE_MS (3 * SECOND_MS)
#define STOP_DEADLINE_MS (8 * SECOND_MS)
#define STOP_POLL_MS 10

struct process {
    struct gateway gateway;
    struct server server;
    struct timer *stop_timer;
    int64_t stop_began_ms;
};

static struct process process;

static void on_policy_in_force(void)
{
    static bool has_begun;
    mcp_announce_tools();
    if (has_begun)
        return;
    has_begun = true;
    /* Before any call is taken, so that no workflow gets two drivers. */
    workflow_drive_all(&process.gateway);
    server_accept(&process.server);
    approval_sweep_soon(&process.gateway);
    delivery_look(&process.gateway);
    upkeep_begin(&process.gateway);
    sessions_expire_within(&process.gateway, 0);
}

static void on_sessions_ended(const value_t *sessions)
{
    server_end_sessions(&process.server, sessions);
}

static void use_policy(void *gateway, struct message *request)
{
    adoption_begin(gateway, request, on_policy_in_force);
}

static void use_launcher(void *gateway, struct message *request)
{
    execution_use_launcher(gateway, request);
}

static void use_egress(void *gateway, struct message *request)
{
    outbound_use_egress(gateway, request);
    revocation_watch(gateway);
}

static void note_refused_policy(void *gateway, struct message *request)
{
    AUTO_WRITER data = {0};
    write_value(&data, request->body);
    gateway_note(gateway, "policy_refused", &data, NULL, NULL);
}

static void on_last_signed(void *context, const char *failure)
{
    (void)context;
    (void)failure;
    event_base_loopbreak(process.gateway.loop);
}

static void on_stop_recorded(void *gateway, const value_t *output, const struct store_error *failure)
{
    (void)output;
    if (failure)
        log_line("cannot record the stop: %s", store_error_message(failure));
    signing_catch_up(gateway, on_last_signed, NULL);
}

static void continue_stopping(void *context)
{
    struct gateway *gateway = context;
    int64_t spent = clock_steady_ms() - process.stop_began_ms;
    if (spent >= STOP_GRACE_MS)
        road_cancel_some(gateway, (struct road_scope){0},
                         "The job was stopped because the daemon is shutting down.");
    if (spent < STOP_DEADLINE_MS && !(TAILQ_EMPTY(&gateway->actions) && server_is_flushed(&process.server))) {
        timer_start(process.stop_timer, STOP_POLL_MS);
        return;
    }
    AUTO_WRITER data = {0};
    write_map(&data);
    logins_flush(gateway);
    gateway_note(gateway, "stop", &data, on_stop_recorded, gateway);
}

static void stop(void *owner, struct message *request)
{
    (void)request;
    struct gateway *gateway = owner;
    if (gateway->stopping)
        return;
    gateway->stopping = true;
    fair_set_paused(&gateway->jobs, true);
    process.stop_began_ms = clock_steady_ms();
    process.stop_timer = timer_new(gateway->loop, continue_stopping, gateway);
    continue_stopping(gateway);
}

static const struct channel_request monitor_requests[] = {{"policy", use_policy},
                                                          {"policy_refused", note_refused_policy},
                                                          {"launcher", use_launcher},
                                                          {"egress", use_egress},
                                                          {"stop", stop},
                                                          {0}};

/* Whatever was running is ended as unknown by the next gateway. */
static void on_monitor_lost(void *owner, const char *reason)
{
    (void)owner;
    (void)reason;
    _exit(1);
}

static void on_begun(void *context, const value_t *output, const struct store_error *failure)
{
    struct gateway *gateway = context;
    if (failure) {
        log_line("cannot write to the store: %s", store_error_message(failure));
        _exit(1);
    }
    if (field_int(output, "recovered", 0) > 0)
        log_line("%lld interrupted action(s) now have the status unknown",
                 (long long)field_int(output, "recovered", 0));
    digest_from(&gateway->pseudonym_key, field_bytes(output, "pseudonym_key"));
    channel_call(gateway->monitor, "started", span_of(""), NULL, NULL, NULL);
}

static int start(struct gateway *gateway, struct message *settings, struct error *error)
{
    const char *folder = field_text_or(settings->body, "store", "");
    size_t job_slots = (size_t)field_int(settings->body, "max_jobs", 1);
    gateway->loop = loop_new();
    gateway->on_sessions_ended = on_sessions_ended;
    gateway->most_queued_per_agent = (size_t)field_int(settings->body, "max_queued", 0);
    fair_init(&gateway->decisions, DECISION_SLOTS, DECISION_SLOTS_PER_AGENT);
    fair_init(&gateway->jobs, job_slots, job_slots);
    fair_init(&gateway->memory_jobs, MEMORY_SLOTS, MEMORY_SLOTS_PER_AGENT);
    fair_set_paused(&gateway->memory_jobs, false);
    TAILQ_INIT(&gateway->actions);
    STAILQ_INIT(&gateway->signings);
    gateway->retain_ms = field_int(field(settings->body, "evidence"), "retain", 0) * SECOND_MS;
    gateway->max_store = field_int(field(settings->body, "evidence"), "max_store", 0);
    digest_from(&gateway->broker_key.secret, field_bytes(settings->body, "broker_key"));
    if (server_init(&process.server, gateway, settings, error) < 0 || confine_gateway(folder, error) < 0 ||
        !(gateway->store = store_open(gateway->loop, folder, error)))
        return -1;
    gateway->monitor = channel_new(gateway->loop, WORKER_SOCKET, monitor_requests, on_monitor_lost, gateway);
    AUTO_WRITER input = {0};
    write_map(&input);
    put_value(&input, "data", field(settings->body, "evidence"));
    put_int(&input, "max_store", gateway->max_store);
    store_submit(gateway->store, STORE_BEGIN, &input, on_begun, gateway);
    return 0;
}

int main(void)
{
    /* Never freed: its last descriptor is the state folder's lock. */
    static struct message settings;
    struct error error;
    worker_await_settings(&settings);
    umask(077);
    crypto_start();
    patch_start();
    if (start(&process.gateway, &settings, &error) < 0) {
        log_line("%s", error.text);
        return 1;
    }
    event_base_dispatch(process.gateway.loop);
    store_close(process.gateway.store);
    return 0;
}
