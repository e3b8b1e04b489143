#include "gateway/tasks/workflows.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "gateway/pipeline/admission.h"
#include "gateway/pipeline/pipeline.h"
#include "gateway/pipeline/waiters.h"
#include "rpc/loop.h"

#include <stdio.h>

#define RETRY_MS 500
#define LONGEST_WAIT_SECONDS ((int64_t)30 * 86400)

/* The store bounds how many there are. */
struct driver {
    /* First, so that a step's answer finds the driver. */
    struct asker asker;
    struct gateway *gateway;
    char id[ACTION_ID_SIZE + 1];
    struct caller caller;
    struct timer *next_look;
    /* How many steps had ended at the last look; -1 before the first. */
    int64_t ended;
};

void workflow_put_admission(struct action *action)
{
    struct writer *workflow = &action->encoded.workflow;
    AUTO_WRITER call = {0};
    const value_t *parent = field(&action->request.root, "parent");
    action->admission.step.workflow_id = field_text(parent, "id");
    action->admission.step.name = field_text(parent, "step");
    action->admission.step.position = field_int(parent, "position", 0);
    action->admission.step.is_undo = field_true(parent, "undo");
    if (!action_is_kind(action, "steps") || action->ending.status || action->only_decides)
        return;
    records_question(action, &call);
    write_map(workflow);
    put_encoded(workflow, "call", writer_finish(&call));
    put_fields(workflow, action_job(action), "steps", NULL);
    action->admission.workflow = writer_finish(workflow);
}

static void on_step_answered(struct asker *asker, struct span result)
{
    (void)result;
    timer_start(((struct driver *)asker)->next_look, 0);
}

static void on_step_refused(struct asker *asker, enum refusal refusal, const char *message)
{
    (void)refusal;
    (void)message;
    timer_start(((struct driver *)asker)->next_look, RETRY_MS);
}

static void on_end_recorded(void *context, const value_t *output, const struct store_error *failure)
{
    (void)output;
    struct driver *driver = context;
    timer_start(driver->next_look, failure ? RETRY_MS : 0);
}

/* `ending` is NULL if the policy has failed. */
static void end(struct driver *driver, struct revision *revision, const value_t *ending)
{
    AUTO_WRITER input = {0};
    AUTO_TALLY tally;
    screen_tally_begin(&tally, revision->screen);
    write_map(&input);
    put_text(&input, "id", driver->id);
    put_text(&input, "status", field_text_or(ending, "status", "failed"));
    put_text(&input, "code", ending ? field_text(ending, "code") : "policy_error");
    write_text(&input, "message");
    if (ending)
        screen_value(&tally, field(ending, "message"), &input);
    else
        write_text(&input, "The policy failed while it planned the next step, so the rest did not run and "
                           "nothing was undone.");
    store_submit(driver->gateway->store, STORE_WORKFLOW_END, &input, on_end_recorded, driver);
}

static void on_planned(void *context, struct revision *revision, struct message *reply)
{
    struct driver *driver = context;
    const value_t *answer = reply->kind == MESSAGE_REPLY ? reply->body : NULL, *next = field(answer, "next");
    AUTO_WRITER written = {0};
    AUTO_DOCUMENT request = {0};
    if (!answer || field(answer, "problem"))
        revision_log_failure(revision, driver->id,
                             answer ? field_bytes(answer, "problem").data : reply->name);
    if (!next) {
        end(driver, revision, field(answer, "ending"));
        return;
    }
    write_map(&written);
    put_fields(&written, next, "capability", "args", NULL);
    put_int(&written, "wait", LONGEST_WAIT_SECONDS);
    put_map(&written, "parent");
    put_text(&written, "id", driver->id);
    put_all_fields(&written, field(next, "parent"));
    writer_decode(&written, &request);
    /* A daemon that is stopping would deny it. The next one goes on from here. */
    if (!driver->gateway->stopping)
        road_call(driver->gateway, &driver->caller, &request.root, &driver->asker);
}

static void on_found(void *context, const value_t *found, const struct store_error *failure)
{
    struct driver *driver = context;
    const value_t *steps = field(found, "steps"), *last = value_at(steps, value_count(steps) - 1);
    AUTO_WRITER question = {0};
    if (!failure && !field(found, "workflow")) {
        waiting_wake(driver->gateway, driver->id);
        timer_free(driver->next_look);
        free(driver);
        return;
    }
    /* What has made no progress since the last look could not be recorded. */
    int64_t ended = (int64_t)value_count(steps) - (last && !field(last, "status"));
    bool is_stuck = failure || ended == driver->ended;
    driver->ended = is_stuck ? -1 : ended;
    driver->caller = caller_of(field(field(found, "workflow"), "call"));
    if (is_stuck) {
        timer_start(driver->next_look, RETRY_MS);
    } else if (last && !field(last, "status")) {
        waiting_follow(driver->gateway, driver->caller.session, field_text(last, "id"), -1, true,
                       &driver->asker);
    } else {
        write_value(&question, found);
        revision_ask_in_turn(driver->gateway, driver->caller.agent, "next_step", &question, on_planned,
                             driver);
    }
}

static void look(void *context)
{
    struct driver *driver = context;
    AUTO_WRITER input = {0};
    write_map(&input);
    put_text(&input, "id", driver->id);
    store_submit(driver->gateway->store, STORE_WORKFLOW_GET, &input, on_found, driver);
}

void workflow_drive(struct gateway *gateway, const char *id)
{
    struct driver *driver = memory_new(sizeof *driver);
    *driver = (struct driver){{on_step_answered, on_step_refused},
                              gateway,
                              .next_look = timer_new(gateway->loop, look, driver),
                              .ended = -1};
    snprintf(driver->id, sizeof driver->id, "%s", id);
    look(driver);
}

static void on_listed(void *gateway, const value_t *output, const struct store_error *failure)
{
    if (failure)
        log_line("warning: no workflow goes on until the next start: %s", store_error_message(failure));
    for (size_t i = 0; i < value_count(field(output, "ids")); i++)
        workflow_drive(gateway, value_text(value_at(field(output, "ids"), i)));
}

void workflow_drive_all(struct gateway *gateway)
{
    AUTO_WRITER input = {0};
    write_map(&input);
    store_submit(gateway->store, STORE_WORKFLOW_LIST, &input, on_listed, gateway);
}
