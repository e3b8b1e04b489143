#include "gateway/tasks/checkpoints.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "evidence/checkpoint.h"
#include "gateway/tasks/task.h"

#define INTERVAL_MS (60 * SECOND_MS)

struct request {
    STAILQ_ENTRY(request) link;
    void (*done)(void *context, const char *failure);
    void *context;
};

STAILQ_HEAD(request_list, request);

struct checkpoints {
    struct task task;
    /* Those that the pass under way serves, and those that came later. */
    struct request_list served;
    struct request_list waiting;
    /* The record that the pass must reach, once that is known. */
    int64_t goal;
    int64_t next_ms;
};

/* A failure is not retried before the next interval or request. */
static void end_pass(struct checkpoints *checkpoints, const char *failure)
{
    struct health *health = &checkpoints->task.gateway->health;
    if (failure && !health->cannot_sign)
        log_line("warning: no checkpoint can be signed: %s", failure);
    health->cannot_sign = failure != NULL;
    task_done(&checkpoints->task);
    for (struct request *request; (request = STAILQ_FIRST(&checkpoints->served));) {
        STAILQ_REMOVE_HEAD(&checkpoints->served, link);
        request->done(request->context, failure);
        free(request);
    }
}

static store_done_fn on_drafted;

static void on_stored(void *context, const value_t *output, const struct store_error *error)
{
    struct checkpoints *checkpoints = context;
    if (error || field_int(output, "last", 0) >= checkpoints->goal)
        end_pass(checkpoints, store_error_message(error));
    else
        store_ask(checkpoints->task.gateway->store, STORE_CHECKPOINT_DRAFT, on_drafted, checkpoints);
}

static void on_signed(void *context, struct message *reply)
{
    struct checkpoints *checkpoints = context;
    AUTO_WRITER checkpoint = {0};
    write_value(&checkpoint, reply->body);
    if (reply->kind == MESSAGE_FAILURE)
        end_pass(checkpoints, reply->name);
    else
        store_submit(checkpoints->task.gateway->store, STORE_CHECKPOINT_PUT, &checkpoint, on_stored,
                     checkpoints);
}

static void on_drafted(void *context, const value_t *output, const struct store_error *error)
{
    struct checkpoints *checkpoints = context;
    AUTO_WRITER request = {0};
    write_value(&request, output);
    checkpoints->goal = checkpoints->goal ? checkpoints->goal : field_int(output, "head", 0);
    if (field(output, "draft"))
        channel_call(checkpoints->task.gateway->monitor, "sign", writer_finish(&request), NULL, on_signed,
                     checkpoints);
    else
        end_pass(checkpoints, store_error_message(error));
}

static void sign(void *context)
{
    struct checkpoints *checkpoints = context;
    STAILQ_CONCAT(&checkpoints->served, &checkpoints->waiting);
    checkpoints->goal = 0;
    store_ask(checkpoints->task.gateway->store, STORE_CHECKPOINT_DRAFT, on_drafted, checkpoints);
}

static void sign_if_due(void *context, const struct gateway_event *event)
{
    (void)event;
    struct checkpoints *checkpoints = context;
    const struct health *health = &checkpoints->task.gateway->health;
    int64_t unsigned_records = health->records - health->signed_records;
    bool is_due = clock_steady_ms() >= checkpoints->next_ms ||
                  (unsigned_records >= CHECKPOINT_MOST_RECORDS && !health->cannot_sign);
    if (unsigned_records <= 0 || !is_due || checkpoints->task.is_running)
        return;
    checkpoints->next_ms = clock_steady_ms() + INTERVAL_MS;
    task_wake(&checkpoints->task);
}

void checkpoints_start(struct gateway *gateway)
{
    static const struct task_type type = {sign};
    struct checkpoints *checkpoints = gateway->checkpoints = memory_new(sizeof *checkpoints);
    task_init(&checkpoints->task, gateway, &type, checkpoints);
    STAILQ_INIT(&checkpoints->served);
    STAILQ_INIT(&checkpoints->waiting);
    events_subscribe(gateway, EVENT_STORE_MEASURED, sign_if_due, checkpoints);
}

void checkpoints_catch_up(struct gateway *gateway, void (*done)(void *context, const char *failure),
                          void *context)
{
    struct request *request = memory_new(sizeof *request);
    *request = (struct request){.done = done, .context = context};
    STAILQ_INSERT_TAIL(&gateway->checkpoints->waiting, request, link);
    task_wake(&gateway->checkpoints->task);
}

struct deferred {
    struct store *store;
    enum store_operation operation;
    struct writer input;
    struct requester *requester;
};

static void submit(void *context, const char *failure)
{
    struct deferred *deferred = context;
    put_text(&deferred->input, "signing_failure", failure);
    store_submit_encoded(deferred->store, deferred->operation, &deferred->input, requester_relay_stored,
                         deferred->requester);
    free(deferred);
}

void checkpoints_then_relay(struct gateway *gateway, enum store_operation operation, struct writer *input,
                            struct requester *requester)
{
    struct deferred *deferred = memory_new(sizeof *deferred);
    *deferred = (struct deferred){gateway->store, operation, *input, requester};
    *input = (struct writer){0};
    checkpoints_catch_up(gateway, submit, deferred);
}
