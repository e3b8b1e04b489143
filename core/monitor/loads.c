#include "monitor/loads.h"

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "monitor/bundle.h"
#include "monitor/evaluator.h"
#include "rpc/loop.h"

#include <signal.h>

#define MOST_WAITING_LOADS 64
#define LOAD_TIMEOUT_MS 60000
#define REPLACEMENT_RETRY_MS 1000

enum purpose { PURPOSE_NEW_GATEWAY, PURPOSE_NEW_WORKER, PURPOSE_RELOAD };

struct load {
    TAILQ_ENTRY(load) link;
    enum purpose purpose;
    struct document request;
    int64_t ticket;
    /* Only a reload has a bundle of its own. */
    struct document bundle;
    struct document answer;
    pid_t pid;
    struct channel *worker;
};

struct policy_worker {
    LIST_ENTRY(policy_worker) link;
    pid_t pid;
};

struct loads {
    struct monitor *monitor;
    void (*in_force)(struct monitor *monitor, const char *failure);
    struct document bundle;
    pid_t current_pid;
    LIST_HEAD(, policy_worker) workers;
    TAILQ_HEAD(, load) waiting;
    size_t waiting_count;
    struct load *active;
    struct timer *next;
    struct timer *deadline;
};

static const value_t *bundle_of(const struct loads *loads, const struct load *load)
{
    return load->purpose == PURPOSE_RELOAD ? &load->bundle.root : &loads->bundle.root;
}

const char *loads_revision(const struct loads *loads)
{
    return field_text(&loads->bundle.root, "revision");
}

static void load_free(struct load *load)
{
    channel_free(load->worker);
    document_free(&load->request);
    document_free(&load->bundle);
    document_free(&load->answer);
    free(load);
}

static struct load *enqueue(struct loads *loads, enum purpose purpose)
{
    struct load *load = memory_new(sizeof *load);
    load->purpose = purpose;
    if (purpose == PURPOSE_RELOAD)
        TAILQ_INSERT_TAIL(&loads->waiting, load, link);
    else
        TAILQ_INSERT_HEAD(&loads->waiting, load, link);
    loads->waiting_count++;
    timer_ensure(loads->next, 0);
    return load;
}

static void log_problems(const value_t *bundle, const value_t *problems)
{
    AUTO_WRITER annotated = {0};
    AUTO_DOCUMENT decoded = {0};
    AUTO_BUFFER text = {0};
    bundle_write_problems(bundle, problems, &annotated);
    writer_decode(&annotated, &decoded);
    bundle_format_problems(&decoded.root, &text);
    file_write_all(STDERR_FILENO, buffer_span(&text));
}

static void report_reload(struct loads *loads, struct load *load, const char *failure)
{
    const value_t *problems = field(&load->answer.root, "problems");
    AUTO_WRITER reply = {0};
    write_map(&reply);
    put_text(&reply, "previous", loads_revision(loads));
    write_text(&reply, "problems");
    bundle_write_problems(&load->bundle.root, problems, &reply);
    if (failure) {
        log_problems(&load->bundle.root, problems);
        log_line("reload refused, and revision %.12s stays: %s", loads_revision(loads), failure);
        put_text(&reply, "refusal", failure);
    } else {
        document_free(&loads->bundle);
        loads->bundle = load->bundle;
        load->bundle = (struct document){0};
        log_line("reloaded: revision %.12s", loads_revision(loads));
    }
    put_text(&reply, "revision", loads_revision(loads));
    if (load->ticket)
        channel_reply(loads->monitor->gateway, load->ticket, writer_finish(&reply), NULL);
}

static void conclude(struct loads *loads, const char *failure)
{
    struct load *load = loads->active;
    loads->active = NULL;
    timer_stop(loads->deadline);
    timer_start(loads->next, failure && load->purpose != PURPOSE_RELOAD ? REPLACEMENT_RETRY_MS : 0);
    if (failure)
        loads_kill_worker(loads, load->pid);
    else
        loads->current_pid = load->pid;
    if (load->purpose == PURPOSE_RELOAD) {
        report_reload(loads, load, failure);
    } else if (load->purpose == PURPOSE_NEW_GATEWAY) {
        loads->in_force(loads->monitor, failure);
    } else if (failure) {
        log_line("cannot replace the policy worker: %s", failure);
    }
    if (!loads->current_pid && !(failure && load->purpose == PURPOSE_NEW_GATEWAY))
        enqueue(loads, PURPOSE_NEW_WORKER);
    load_free(load);
}

static void on_offer_answered(void *context, struct message *reply)
{
    struct loads *loads = context;
    if (loads->active)
        conclude(loads, reply->kind == MESSAGE_FAILURE ? reply->name : NULL);
}

static void offer(struct loads *loads, struct load *load)
{
    const value_t *bundle = bundle_of(loads, load);
    AUTO_WRITER body = {0};
    AUTO_FD_LIST socket = {0};
    write_map(&body);
    put_fields(&body, bundle, "revision", NULL);
    put_fields(&body, &load->answer.root, "manifest", NULL);
    put_int(&body, "pid", load->pid);
    if (load->purpose != PURPOSE_NEW_WORKER) {
        put_map(&body, "evidence");
        put_fields(&body, bundle, "revision", NULL);
        put_text(&body, "previous", load->purpose == PURPOSE_RELOAD ? loads_revision(loads) : NULL);
        put_text(&body, "actor", field_text_or(&load->request.root, "actor", "start"));
    }
    fd_list_add(&socket, channel_release(load->worker));
    load->worker = NULL;
    channel_call(loads->monitor->gateway, "policy", writer_finish(&body), &socket, on_offer_answered, loads);
}

static void on_loaded(void *context, struct message *reply)
{
    struct loads *loads = context;
    if (!loads->active)
        return;
    document_copy(&loads->active->answer, reply->body);
    if (reply->kind == MESSAGE_FAILURE)
        conclude(loads, reply->name);
    else if (!field(reply->body, "manifest"))
        conclude(loads, "the policy has errors");
    else
        offer(loads, loads->active);
}

static int start(struct loads *loads, struct load *load, struct error *error)
{
    struct worker spawned;
    if (load->purpose == PURPOSE_RELOAD &&
        bundle_read(loads->monitor->paths.policy_folder, &load->bundle, error) < 0)
        return -1;
    if (spawn_worker("policy", &spawned, error) < 0)
        return -1;
    struct policy_worker *worker = memory_new(sizeof *worker);
    worker->pid = load->pid = spawned.pid;
    LIST_INSERT_HEAD(&loads->workers, worker, link);
    load->worker = channel_new(loads->monitor->loop, spawned.socket, NULL, NULL, NULL);
    AUTO_WRITER body = {0};
    write_value(&body, bundle_of(loads, load));
    channel_call(load->worker, "load", writer_finish(&body), NULL, on_loaded, loads);
    timer_start(loads->deadline, LOAD_TIMEOUT_MS);
    return 0;
}

static void start_next(void *context)
{
    struct loads *loads = context;
    struct error error;
    if (loads->active || !loads->monitor->gateway_has_started ||
        !(loads->active = TAILQ_FIRST(&loads->waiting)))
        return;
    TAILQ_REMOVE(&loads->waiting, loads->active, link);
    loads->waiting_count--;
    if (start(loads, loads->active, &error) < 0)
        conclude(loads, error.text);
}

static void on_overdue(void *context)
{
    struct loads *loads = context;
    if (loads->active->worker)
        loads_kill_worker(loads, loads->active->pid);
}

int loads_open(struct monitor *monitor, void (*in_force)(struct monitor *monitor, const char *failure),
               struct error *error)
{
    struct loads *loads = monitor->loads = memory_new(sizeof *loads);
    *loads = (struct loads){.monitor = monitor, .in_force = in_force};
    TAILQ_INIT(&loads->waiting);
    loads->next = timer_new(monitor->loop, start_next, loads);
    loads->deadline = timer_new(monitor->loop, on_overdue, loads);
    AUTO_EVALUATOR evaluator = {0};
    if (bundle_read(monitor->paths.policy_folder, &loads->bundle, error) < 0 ||
        evaluator_open(&evaluator, &loads->bundle.root, error) < 0)
        return -1;
    log_problems(&loads->bundle.root, field(evaluator.loaded.body, "problems"));
    return field(evaluator.loaded.body, "manifest") ? 0 : error_set(error, "the policy has errors");
}

void loads_supply_gateway(struct loads *loads)
{
    enqueue(loads, PURPOSE_NEW_GATEWAY);
}

void loads_reload(struct loads *loads, const value_t *request, int64_t ticket)
{
    if (loads->waiting_count >= MOST_WAITING_LOADS) {
        if (ticket)
            channel_fail(loads->monitor->gateway, ticket, "too many reloads are waiting");
        return;
    }
    struct load *load = enqueue(loads, PURPOSE_RELOAD);
    load->ticket = ticket;
    document_copy(&load->request, request);
}

void loads_abandon(struct loads *loads)
{
    struct load *active = loads->active;
    loads->active = NULL;
    timer_stop(loads->deadline);
    if (active)
        load_free(active);
    for (struct load *load = TAILQ_FIRST(&loads->waiting), *next; load; load = next) {
        next = TAILQ_NEXT(load, link);
        load_free(load);
    }
    for (struct policy_worker *worker = LIST_FIRST(&loads->workers), *next; worker; worker = next) {
        next = LIST_NEXT(worker, link);
        spawn_end_group(worker->pid);
        free(worker);
    }
    TAILQ_INIT(&loads->waiting);
    LIST_INIT(&loads->workers);
    loads->waiting_count = 0;
    loads->current_pid = 0;
}

static struct policy_worker *find_worker(const struct loads *loads, pid_t pid)
{
    struct policy_worker *worker = LIST_FIRST(&loads->workers);
    while (worker && worker->pid != pid)
        worker = LIST_NEXT(worker, link);
    return worker;
}

void loads_worker_ended(struct loads *loads, pid_t pid)
{
    struct policy_worker *worker = find_worker(loads, pid);
    if (!worker)
        return;
    LIST_REMOVE(worker, link);
    free(worker);
    if (loads->active && loads->active->pid == pid)
        loads->active->pid = 0;
    if (pid != loads->current_pid || loads->monitor->stopping)
        return;
    loads->current_pid = 0;
    /* The end of that load looks again. The gateway lets the old worker go before it accepts the new one. */
    if (loads->active)
        return;
    log_line("the policy worker has ended; starting another");
    enqueue(loads, PURPOSE_NEW_WORKER);
}

void loads_kill_worker(struct loads *loads, pid_t pid)
{
    if (find_worker(loads, pid))
        kill(pid, SIGKILL);
}
