#include "gateway/tasks/checkpoints.h"

#include "base/log.h"
#include "base/memory.h"

struct signing {
    STAILQ_ENTRY(signing) link;
    /* The record that it must reach, once that is known. */
    int64_t goal;
    signing_done_fn *done;
    void *context;
};

static void draft(struct gateway *gateway);

static void finish(struct gateway *gateway, const char *failure)
{
    struct signing *signing = STAILQ_FIRST(&gateway->signings);
    if (failure && !gateway->condition.cannot_sign)
        log_line("warning: no checkpoint can be signed: %s", failure);
    gateway->condition.cannot_sign = failure != NULL;
    STAILQ_REMOVE_HEAD(&gateway->signings, link);
    if (!STAILQ_EMPTY(&gateway->signings))
        draft(gateway);
    signing->done(signing->context, failure);
    free(signing);
}

static void on_stored(void *context, const value_t *output, const struct store_error *failure)
{
    struct gateway *gateway = context;
    if (failure || field_int(output, "last", 0) >= STAILQ_FIRST(&gateway->signings)->goal)
        finish(gateway, store_error_message(failure));
    else
        draft(gateway);
}

static void on_signed(void *context, struct message *reply)
{
    struct gateway *gateway = context;
    AUTO_WRITER checkpoint = {0};
    write_value(&checkpoint, reply->body);
    if (reply->kind == MESSAGE_FAILURE)
        finish(gateway, reply->name);
    else
        store_submit(gateway->store, STORE_CHECKPOINT_PUT, &checkpoint, on_stored, gateway);
}

static void on_drafted(void *context, const value_t *output, const struct store_error *failure)
{
    struct gateway *gateway = context;
    struct signing *signing = STAILQ_FIRST(&gateway->signings);
    AUTO_WRITER request = {0};
    write_value(&request, output);
    signing->goal = signing->goal ? signing->goal : field_int(output, "head", 0);
    if (field(output, "draft"))
        channel_call(gateway->monitor, "sign", writer_finish(&request), NULL, on_signed, gateway);
    else
        finish(gateway, store_error_message(failure));
}

static void draft(struct gateway *gateway)
{
    store_ask(gateway->store, STORE_CHECKPOINT_DRAFT, on_drafted, gateway);
}

void signing_catch_up(struct gateway *gateway, signing_done_fn *done, void *context)
{
    struct signing *signing = memory_new(sizeof *signing);
    *signing = (struct signing){.done = done, .context = context};
    if (STAILQ_EMPTY(&gateway->signings))
        draft(gateway);
    STAILQ_INSERT_TAIL(&gateway->signings, signing, link);
}

struct deferred {
    struct store *store;
    enum store_operation operation;
    struct writer input;
    store_done_fn *done;
    void *context;
};

static void submit(void *context, const char *failure)
{
    struct deferred *deferred = context;
    put_text(&deferred->input, "signing_failure", failure);
    store_submit(deferred->store, deferred->operation, &deferred->input, deferred->done, deferred->context);
    free(deferred);
}

void signing_then_submit(struct gateway *gateway, enum store_operation operation, struct writer *input,
                         store_done_fn *done, void *context)
{
    struct deferred *deferred = memory_new(sizeof *deferred);
    *deferred = (struct deferred){gateway->store, operation, *input, done, context};
    *input = (struct writer){0};
    signing_catch_up(gateway, submit, deferred);
}
