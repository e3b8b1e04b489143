#include "gateway/action.h"

#include "base/clock.h"
#include "base/memory.h"
#include "gateway/jobs/credentials.h"
#include "gateway/jobs/network.h"
#include "gateway/workers/policy.h"
#include "rpc/loop.h"

#include <stdarg.h>
#include <stdio.h>

#define MAX_WAITERS 1024

const char *const stream_names[STREAM_COUNT] = {"stdout", "stderr"};

struct waiter {
    TAILQ_ENTRY(waiter) link;
    struct action *action;
    struct asker *asker;
    struct timer *timer;
};

struct action *action_new(struct gateway *gateway, const struct caller *caller, const value_t *request,
                          struct asker *asker)
{
    struct action *action = memory_new(sizeof *action);
    *action = (struct action){
        .gateway = gateway, .caller = *caller, .asker = asker, .link_socket = -1, .change_fd = -1};
    action->received_wall_ms = clock_wall_ms();
    action->received_ms = clock_steady_ms();
    crypto_random_hex(action->id, sizeof action->id - 1);
    document_copy(&action->request, request);
    TAILQ_INIT(&action->waiters);
    TAILQ_INSERT_TAIL(&gateway->actions, action, link);
    return action;
}

void action_forget_verdict(struct action *action)
{
    fair_leave(&action->gateway->jobs, &action->turn);
    document_free(&action->standing);
    document_free(&action->verdict);
    screen_tally_free(&action->tally);
    revision_release(action->shaper);
    action->shaper = NULL;
    writer_free(&action->envelope);
    free(action->revision);
    free(action->policy_failure);
    free(action->ending.code);
    free(action->ending.message);
    action->revision = action->policy_failure = NULL;
    action->decision = NULL;
    action->ending = (struct ending){0};
    action->tally = (struct screen_tally){0};
    action->stage = STAGE_DECIDING;
}

void action_forget_encoded(struct action *action)
{
    struct writer *all[] = {&action->encoded.record,  &action->encoded.request,  &action->encoded.terms,
                            &action->encoded.call,    &action->encoded.workflow, &action->encoded.result,
                            &action->encoded.network, &action->encoded.proposal};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        writer_free(all[i]);
    buffer_free(&action->encoded.labels);
}

void action_free(struct action *action)
{
    action_forget_encoded(action);
    TAILQ_REMOVE(&action->gateway->actions, action, link);
    action_forget_verdict(action);
    document_free(&action->console);

    timer_free(action->patience);
    document_free(&action->request);

    document_free(&action->shortfall);
    document_free(&action->receipt);
    document_free(&action->report);
    document_free(&action->upstream);
    document_free(&action->supplies);
    document_free(&action->ledger);
    document_free(&action->references);
    document_free(&action->approvals);
    document_free(&action->proposal);
    document_free(&action->shaped);
    fd_close(&action->change_fd);
    outbound_free(action->outbound);
    leasing_free(action->leasing);
    fd_close(&action->link_socket);
    writer_free(&action->response);

    run_report_free(&action->run);
    mapping_free(&action->made_change);
    writer_free(&action->artifacts);
    writer_free(&action->artifacts_skipped);
    writer_free(&action->result);
    for (size_t i = 0; i < STREAM_COUNT; i++)
        excerpt_free(&action->output[i]);
    free(action);
}

struct action *action_find(struct gateway *gateway, const char *session, const char *id)
{
    struct action *action;
    TAILQ_FOREACH (action, &gateway->actions, link) {
        if (action->stage >= STAGE_QUEUED && strcmp(action->id, id) == 0 &&
            strcmp(action->caller.session, session) == 0)
            break;
    }
    return action;
}

const value_t *action_job(const struct action *action)
{
    return field(action->decision, "job");
}

bool action_is_kind(const struct action *action, const char *kind)
{
    return field_is(action_job(action), "kind", kind);
}

bool action_runs_command(const struct action *action)
{
    return value_count(field(action_job(action), "argv")) > 0;
}

bool action_sends_request(const struct action *action)
{
    return field(action_job(action), "request") != NULL;
}

bool action_needs_keeper(const struct action *action)
{
    return action_runs_command(action) || action_is_kind(action, "apply");
}

bool action_is_pending(const struct action *action)
{
    return !action->only_decides && action->ending.status && strcmp(action->ending.status, "pending") == 0;
}

const char *action_change_id(const struct action *action)
{
    return field_text(action_job(action), action_is_kind(action, "apply") ? "apply" : "base");
}

int64_t action_time_limit_ms(const struct action *action)
{
    return (int64_t)(value_number(field(field(action_job(action), "limits"), "time"), 0) * SECOND_MS);
}

void action_begin_screening(struct action *action, struct screen *screen)
{
    AUTO_WRITER written = {0};
    AUTO_DOCUMENT scope = {0};
    write_map(&written);
    caller_put(&action->caller, &written);
    put_fields(&written, &action->request.root, "capability", NULL);
    writer_decode(&written, &scope);
    screen_tally_begin(&action->tally, screen);
    screen_tally_scope(&action->tally, &scope.root);
    action->tally.has_pseudonyms = true;
    action->tally.pseudonym_key =
        crypto_mac(&action->gateway->pseudonym_key, span_of(action->caller.session));
}

void action_end_as(struct action *action, const char *status, const char *code, const char *format, ...)
{
    AUTO_FREE char *message = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&message, format, arguments) < 0)
        memory_exhausted();
    va_end(arguments);
    AUTO_BUFFER screened = {0};
    struct error ignored;
    bool clean = screen_text(&action->tally, span_of(message), &screened, &ignored) == 0;
    free(action->ending.code);
    free(action->ending.message);
    action->ending = (struct ending){
        status, string_copy(code), string_copy(clean ? buffer_text(&screened) : "The reason was withheld.")};
}

static void answer(struct waiter *waiter, struct span result)
{
    struct asker *asker = waiter->asker;
    TAILQ_REMOVE(&waiter->action->waiters, waiter, link);
    waiter->action->waiter_count--;
    timer_free(waiter->timer);
    free(waiter);
    asker->answer(asker, result);
}

static void answer_running(void *context)
{
    struct waiter *waiter = context;
    AUTO_WRITER result = {0};
    write_map(&result);
    put_text(&result, "id", waiter->action->id);
    put_text(&result, "status", "running");
    put_value(&result, "receipt", &waiter->action->receipt.root);
    answer(waiter, writer_finish(&result));
}

void action_add_waiter(struct action *action, struct asker *asker, int64_t wait_ms)
{
    struct waiter *waiter = memory_new(sizeof *waiter);
    *waiter = (struct waiter){.action = action, .asker = asker};
    TAILQ_INSERT_TAIL(&action->waiters, waiter, link);
    if (wait_ms >= 0) {
        waiter->timer = timer_new(action->gateway->loop, answer_running, waiter);
        timer_start(waiter->timer, wait_ms);
    }
    /* The oldest is the likeliest to have lost its connection. */
    if (++action->waiter_count > MAX_WAITERS)
        answer_running(TAILQ_FIRST(&action->waiters));
}

void action_stream(struct action *action, enum stream stream, struct span data)
{
    struct waiter *waiter;
    TAILQ_FOREACH (waiter, &action->waiters, link) {
        if (waiter->asker->output)
            waiter->asker->output(waiter->asker, action->id, stream_names[stream], data);
    }
}

void action_answer_waiters(struct action *action, struct span result)
{
    for (struct waiter *waiter = TAILQ_FIRST(&action->waiters), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, link);
        answer(waiter, result);
    }
}
