#include "gateway/jobs/memory.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "gateway/api/sessions.h"
#include "gateway/status.h"
#include <string.h>

static void leave(struct action *action)
{
    fair_leave(&action->gateway->memory_jobs, &action->turn);
    action->next_stage(action);
}

static void on_done(void *context, const value_t *output, const struct store_error *failure)
{
    struct action *action = context;
    const value_t *job = field(action_job(action), "memory");
    sessions_learn_standing(action->gateway, action->caller.session, output);
    if (field(job, "ttl"))
        sessions_expire_within(action->gateway, (int64_t)(value_number(field(job, "ttl"), 0) * SECOND_MS));
    if (field_true(output, "has_erased"))
        sessions_expire_within(action->gateway, SECOND_MS);
    if (failure) {
        action_end_as(action, "failed", "memory_error", "The memory could not be used, and is as it was: %s.",
                      store_error_message(failure));
    } else if (field(output, "stopped")) {
        action_end_as(action, "denied", "stopped", SESSION_OVER);
    } else if (field_true(output, "is_full")) {
        action_end_as(action, "denied", "quota_exceeded",
                      "This memory holds at most %lld entries and %lld bytes; delete some first.",
                      (long long)field_int(job, "max_entries", 0), (long long)field_int(job, "max_size", 0));
    } else {
        action->ending.status = "ok";
        screen_value(&action->tally, field(output, "result"), &action->response);
    }
    leave(action);
}

static void on_turn(void *context)
{
    struct action *action = context;
    static const char *const texts[] = {"key", "value"};
    const value_t *job = field(action_job(action), "memory");
    AUTO_WRITER input = {0};
    if (action->cancellation) {
        endings_from_withdrawal(action);
        leave(action);
        return;
    }
    write_map(&input);
    caller_put(&action->caller, &input);
    put_map(&input, "memory");
    put_fields(&input, job, "op", "namespace", "prefix", "words", "from", "limit", "ttl", "max_entries",
               "max_size", NULL);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO_BUFFER screened = {0};
        struct error error;
        if (screen_text(&action->tally, field_bytes(job, texts[i]), &screened, &error) < 0) {
            log_line("action %s: %s", action->id, error.text);
            action_end_as(action, "failed", "output_blocked",
                          "The text could not be screened, so it is not remembered.");
            leave(action);
            return;
        }
        /* Two such keys would become one. */
        if (strcmp(texts[i], "key") == 0 && !span_equal(buffer_span(&screened), field_bytes(job, "key"))) {
            action_end_as(action, "denied", "invalid_input",
                          "Argument key holds something that is redacted; choose another.");
            leave(action);
            return;
        }
        put_string(&input, texts[i], buffer_span(&screened));
    }

    store_submit(action->gateway->store, STORE_MEMORY, &input, on_done, action);
}

void memory_job_run(struct action *action, void (*done)(struct action *action))
{
    action->next_stage = done;
    action->turn = (struct fair_ticket){.on_granted = on_turn, .context = action};
    fair_enter(&action->gateway->memory_jobs, action->caller.agent, &action->turn);
}
