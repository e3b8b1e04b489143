#include "gateway/tasks/maintenance.h"

#include "base/clock.h"
#include "base/log.h"
#include "gateway/tasks/task.h"

#define INTERVAL_MS SECOND_MS

static void on_measured(void *context, const value_t *output, const struct store_error *error)
{
    struct task *task = context;
    struct health *health = &task->gateway->health;
    task_wake_in(task, INTERVAL_MS);
    task_done(task);
    if (error || task->gateway->stopping)
        return;
    if (health->store_is_full != (field(output, "full") != NULL))
        log_line(health->store_is_full ? "%s" : "warning: calls are denied, because %s",
                 field_text_or(output, "full", "the store has room again"));
    health->store_is_full = field(output, "full") != NULL;
    health->records = field_int(output, "head", 0);
    health->signed_records = field_int(output, "signed", 0);
    health->store_bytes = field_int(output, "bytes", 0);
    events_publish(task->gateway, (struct gateway_event){EVENT_STORE_MEASURED});
}

static void on_maintained(void *context, const value_t *output, const struct store_error *error)
{
    struct task *task = context;
    struct health *health = &task->gateway->health;
    if (error && !health->cannot_maintain)
        log_line("warning: cannot erase or index evidence: %s", error->message);
    health->cannot_maintain = error != NULL;
    if (field_true(output, "has_more"))
        task_wake(task);
    store_ask(task->gateway->store, STORE_CONDITION, on_measured, task);
}

static void maintain(void *context)
{
    struct task *task = context;
    AUTO_WRITER input = {0};
    write_map(&input);
    put_int(&input, "retain_ms", task->gateway->retain_ms);
    store_submit(task->gateway->store, STORE_MAINTAIN, &input, on_maintained, task);
}

void maintenance_start(struct gateway *gateway)
{
    static const struct task_type type = {maintain};
    static struct task task;
    task_init(&task, gateway, &type, &task);
    task_wake(&task);
}
