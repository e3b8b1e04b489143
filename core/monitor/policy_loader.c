#include "monitor/policy_loader.h"

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "monitor/authorities.h"
#include "monitor/bundle.h"
#include "monitor/evaluator.h"
#include "monitor/policy_diff.h"
#include "monitor/problems.h"
#include "monitor/reverted_policy.h"
#include "monitor/watch.h"
#include "rpc/loop.h"

#include <signal.h>

#define MOST_WAITING_LOADS 64
/* The worker keeps its own budgets, in processor time. This is for a worker that no longer can. */
#define LOAD_TIMEOUT_MS 240000
#define REPLACEMENT_RETRY_MS 1000

enum purpose { PURPOSE_NEW_GATEWAY, PURPOSE_NEW_WORKER, PURPOSE_RELOAD };

struct load {
    TAILQ_ENTRY(load) link;
    enum purpose purpose;
    struct document request;
    int64_t ticket;
    /* Only a reload has a bundle of its own. */
    struct document bundle;
    struct document authorities;
    struct document answer;
    struct document replay;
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
    struct document manifest;
    struct document authorities;
    bool is_reverted;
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
    document_free(&load->authorities);
    document_free(&load->answer);
    document_free(&load->replay);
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
    problems_write(bundle, problems, &annotated);
    writer_decode(&annotated, &decoded);
    problems_format(&decoded.root, &text);
    file_write_all(STDERR_FILENO, buffer_span(&text));
}

/* Makes a reload's revision the current one, and puts what that changes into the open map. */
static void adopt(struct loads *loads, struct load *load, struct writer *reply)
{
    const value_t *manifest = field(&load->answer.root, "manifest"), *replay = &load->replay.root;
    struct error error;
    differences_put(&loads->manifest.root, manifest, reply);
    put_fields(reply, &load->answer.root, "tests", NULL);
    put_value(reply, "replay", replay);
    document_free(&loads->manifest);
    document_copy(&loads->manifest, manifest);
    document_free(&loads->authorities);
    document_copy(&loads->authorities, &load->authorities.root);
    document_free(&loads->bundle);
    loads->bundle = load->bundle;
    load->bundle = (struct document){0};
    loads->is_reverted = field(&load->request.root, "bundle") != NULL;
    log_line("%s: revision %.12s; %zu of %lld recent decisions would change",
             loads->is_reverted ? "reverted" : "reloaded", loads_revision(loads),
             value_count(field(replay, "changes")), (long long)field_int(replay, "replayed", 0));
    if (pin_write(loads->monitor->paths.state, loads->is_reverted ? &loads->bundle.root : NULL, &error) == 0)
        return;
    error_prepend(&error, "a restart would not keep this revision");
    log_line("warning: %s", error.text);
    put_text(reply, "warning", error.text);
}

static void record_refusal(const struct loads *loads, const struct load *load, const char *failure)
{
    AUTO_WRITER data = {0};
    write_map(&data);
    put_fields(&data, &load->bundle.root, "revision", NULL);
    put_text(&data, "reason", failure);
    put_fields(&data, &load->request.root, "actor", NULL);
    if (loads->monitor->gateway_has_started)
        channel_call(loads->monitor->gateway, "policy_refused", writer_finish(&data), NULL, NULL, NULL);
}

static void report_reload(struct loads *loads, struct load *load, const char *failure)
{
    const value_t *problems = field(&load->answer.root, "problems");
    AUTO_WRITER reply = {0};
    write_map(&reply);
    put_text(&reply, "previous", loads_revision(loads));
    write_text(&reply, "problems");
    problems_write(&load->bundle.root, problems, &reply);
    if (failure) {
        log_problems(&load->bundle.root, problems);
        log_line("reload refused, and revision %.12s stays: %s", loads_revision(loads), failure);
        put_text(&reply, "refusal", failure);
        record_refusal(loads, load, failure);
    } else {
        adopt(loads, load, &reply);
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
    if (!loads->active)
        return;
    document_copy(&loads->active->replay, reply->body);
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
    put_value(&body, "authorities",
              load->purpose == PURPOSE_RELOAD ? &load->authorities.root : &loads->authorities.root);
    put_int(&body, "pid", load->pid);
    if (load->purpose != PURPOSE_NEW_WORKER) {
        AUTO_WRITER stored = {0};
        bool reverts = load->purpose == PURPOSE_RELOAD ? field(&load->request.root, "bundle") != NULL
                                                       : loads->is_reverted;
        bundle_write_stored(bundle, &stored);
        put_binary(&body, "bundle", writer_finish(&stored));
        put_bool(&body, "replays", load->purpose == PURPOSE_RELOAD);
        put_map(&body, "evidence");
        put_bool(&body, "reverted", reverts);
        put_fields(&body, bundle, "revision", NULL);
        put_text(&body, "previous", load->purpose == PURPOSE_RELOAD ? loads_revision(loads) : NULL);
        put_text(&body, "actor", field_text_or(&load->request.root, "actor", "start"));
    }
    fd_list_add(&socket, channel_release(load->worker));
    load->worker = NULL;
    channel_call(loads->monitor->gateway, "policy", writer_finish(&body), &socket, on_offer_answered, loads);
}

static const char *refusal_of(const value_t *loaded)
{
    return field(loaded, "tests") ? "the policy fails its tests" : "the policy has errors";
}

/* A file that the policy names and that cannot be read turns the worker's answer into its problems. */
static void read_authorities(struct document *answer, struct document *authorities)
{
    AUTO_WRITER refusal = {0};
    write_map(&refusal);
    put_array(&refusal, "problems");
    if (authorities_of_policy(field(&answer->root, "manifest"), authorities, &refusal, NULL) == 0)
        return;
    document_free(answer);
    writer_decode(&refusal, answer);
}

static void on_loaded(void *context, struct message *reply)
{
    struct loads *loads = context;
    if (!loads->active)
        return;
    struct document *answer = &loads->active->answer;
    document_copy(answer, reply->body);
    if (loads->active->purpose == PURPOSE_RELOAD)
        read_authorities(answer, &loads->active->authorities);
    if (reply->kind == MESSAGE_FAILURE)
        conclude(loads, reply->name);
    else if (!field(&answer->root, "manifest"))
        conclude(loads, refusal_of(&answer->root));
    else
        offer(loads, loads->active);
}

static int find_bundle(struct loads *loads, struct load *load, struct error *error)
{
    const value_t *request = &load->request.root;
    if (field(request, "bundle"))
        return bundle_decode(field_bytes(request, "bundle"), &load->bundle, error);
    if (bundle_read(loads->monitor->paths.policy_folder, &load->bundle, error) < 0)
        return -1;
    const char *expected = field_text_or(request, "expect", ""),
               *found = field_text(&load->bundle.root, "revision");
    if (strncasecmp(found, expected, strlen(expected)) != 0)
        return error_set(error, "the folder holds revision %s, not the expected %s", found, expected);
    return 0;
}

static int start(struct loads *loads, struct load *load, struct error *error)
{
    struct worker spawned;
    if (load->purpose == PURPOSE_RELOAD && find_bundle(loads, load, error) < 0)
        return -1;
    if (spawn_worker("policy", &spawned, error) < 0)
        return -1;
    struct policy_worker *worker = memory_new(sizeof *worker);
    worker->pid = load->pid = spawned.pid;
    LIST_INSERT_HEAD(&loads->workers, worker, link);
    load->worker = channel_new(loads->monitor->loop, spawned.socket, NULL, NULL, NULL);
    AUTO_WRITER body = {0};
    write_value(&body, bundle_of(loads, load));
    channel_call(load->worker, load->purpose == PURPOSE_RELOAD ? "reload" : "load", writer_finish(&body),
                 NULL, on_loaded, loads);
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

/* Work on the tests must not bring back the revision that was just reverted. */
static void on_folder_changed(void *context, bool is_new_revision)
{
    struct loads *loads = context;
    if (is_new_revision || !loads->is_reverted)
        loads_reload_for(loads, "watch");
}

static int open_first(struct loads *loads, struct error *error)
{
    AUTO_EVALUATOR evaluator = {0};
    if (pin_read(loads->monitor->options.listening.state, &loads->bundle, error) < 0)
        return -1;
    loads->is_reverted = loads->bundle.zone != NULL;
    if (loads->is_reverted)
        log_line("a revert holds, so the policy folder is not read until the next reload");
    else if (bundle_read(loads->monitor->paths.policy_folder, &loads->bundle, error) < 0)
        return -1;
    if (evaluator_open(&evaluator, &loads->bundle.root, true, error) < 0)
        return -1;
    AUTO_DOCUMENT answer = {0};
    document_copy(&answer, evaluator.loaded.body);
    read_authorities(&answer, &loads->authorities);
    const value_t *manifest = field(&answer.root, "manifest");
    log_problems(&loads->bundle.root, field(&answer.root, "problems"));
    document_copy(&loads->manifest, manifest);
    return manifest ? 0 : error_set(error, "%s", refusal_of(&answer.root));
}

int loads_open(struct monitor *monitor, void (*in_force)(struct monitor *monitor, const char *failure),
               struct error *error)
{
    struct loads *loads = monitor->loads = memory_new(sizeof *loads);
    *loads = (struct loads){.monitor = monitor, .in_force = in_force};
    TAILQ_INIT(&loads->waiting);
    loads->next = timer_new(monitor->loop, start_next, loads);
    loads->deadline = timer_new(monitor->loop, on_overdue, loads);
    if (open_first(loads, error) < 0)
        return -1;
    if (monitor->options.watches)
        watch_start(monitor->loop, monitor->paths.policy_folder,
                    loads->is_reverted ? NULL : &loads->bundle.root, on_folder_changed, loads);
    return 0;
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

void loads_reload_for(struct loads *loads, const char *actor)
{
    AUTO_WRITER writer = {0};
    AUTO_DOCUMENT request = {0};
    write_map(&writer);
    put_text(&writer, "actor", actor);
    writer_decode(&writer, &request);
    loads_reload(loads, &request.root, 0);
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
    /* When that load ends, a worker is started if one is still needed. The gateway lets the old worker go
     * before it accepts the new one. */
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
