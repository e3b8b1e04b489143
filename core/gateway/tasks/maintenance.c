#include "gateway/tasks/maintenance.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "evidence/checkpoint.h"
#include "gateway/tasks/audit_export.h"
#include "gateway/tasks/checkpoints.h"
#include "rpc/loop.h"

#define INTERVAL_MS SECOND_MS
#define SIGNING_INTERVAL_MS (60 * SECOND_MS)

static void on_signed(void *context, const char *failure)
{
    (void)failure;
    struct gateway *gateway = context;
    gateway->condition.is_signing = false;
}

static void sign_if_due(struct gateway *gateway)
{
    struct condition *condition = &gateway->condition;
    int64_t waiting = condition->head - condition->signed_records;
    bool is_due = clock_steady_ms() >= condition->next_signing_ms ||
                  (waiting >= CHECKPOINT_MOST_RECORDS && !condition->cannot_sign);
    if (waiting <= 0 || !is_due || condition->is_signing)
        return;
    condition->is_signing = true;
    condition->next_signing_ms = clock_steady_ms() + SIGNING_INTERVAL_MS;
    signing_catch_up(gateway, on_signed, gateway);
}

static void on_measured(void *context, const value_t *output, const struct store_error *failure)
{
    struct gateway *gateway = context;
    struct condition *condition = &gateway->condition;
    timer_start(gateway->upkeep, condition->has_backlog ? 0 : INTERVAL_MS);
    if (failure || gateway->stopping)
        return;
    if (condition->is_full != (field(output, "full") != NULL))
        log_line(condition->is_full ? "%s" : "warning: calls are denied, because %s",
                 field_text_or(output, "full", "the store has room again"));
    condition->is_full = field(output, "full") != NULL;
    condition->head = field_int(output, "head", 0);
    condition->signed_records = field_int(output, "signed", 0);
    condition->bytes = field_int(output, "bytes", 0);
    sign_if_due(gateway);
    shipping_look(gateway);
}

static void on_kept_up(void *context, const value_t *output, const struct store_error *failure)
{
    struct gateway *gateway = context;
    struct condition *condition = &gateway->condition;
    if (failure && !condition->cannot_keep_up)
        log_line("warning: cannot erase or index evidence: %s", store_error_message(failure));
    condition->cannot_keep_up = failure != NULL;
    condition->has_backlog = field_true(output, "has_more");
    store_ask(gateway->store, STORE_CONDITION, on_measured, gateway);
}

static void keep_up(void *context)
{
    struct gateway *gateway = context;
    AUTO_WRITER input = {0};
    write_map(&input);
    put_int(&input, "retain_ms", gateway->retain_ms);
    store_submit(gateway->store, STORE_MAINTAIN, &input, on_kept_up, gateway);
}

void upkeep_begin(struct gateway *gateway)
{
    gateway->upkeep = timer_new(gateway->loop, keep_up, gateway);
    timer_start(gateway->upkeep, 0);
}

bool upkeep_put_problems(const struct gateway *gateway, struct writer *report)
{
    const struct condition *condition = &gateway->condition;
    const struct {
        bool holds;
        bool is_grave;
        const char *sentence;
    } problems[] = {
        {gateway->stopping, true, "The daemon is shutting down."},
        {condition->is_full, true, "The evidence store is full, so calls are denied."},
        {!condition->is_full && clock_steady_ms() < condition->unwritable_until_ms, true,
         "A call could not be recorded just now, and was denied."},
        {field(&gateway->walls.root, "problem") != NULL, true, "No sandbox can be made on this host."},
        {condition->cannot_sign, false, "Checkpoints cannot be signed."},
        {condition->cannot_keep_up, false, "Evidence cannot be erased or indexed."},
        {shipping_is_failing(gateway), false, "A collector does not take the evidence."},
    };
    bool is_grave = false;
    put_array(report, "problems");
    for (size_t i = 0; i < COUNT_OF(problems); i++) {
        if (problems[i].holds)
            write_text(report, problems[i].sentence);
        is_grave |= problems[i].holds && problems[i].is_grave;
    }
    write_end(report);
    return is_grave;
}
