/* The stages of a call, in the order in which it passes through them. */
#include "gateway/pipeline/pipeline.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "gateway/api/sessions.h"
#include "gateway/jobs/artifacts.h"
#include "gateway/jobs/credentials.h"
#include "gateway/jobs/diff.h"
#include "gateway/jobs/http.h"
#include "gateway/jobs/mcp_result.h"
#include "gateway/jobs/memory.h"
#include "gateway/jobs/network.h"
#include "gateway/jobs/sandbox.h"
#include "gateway/pipeline/admission.h"
#include "gateway/pipeline/alerts.h"
#include "gateway/pipeline/approval_terms.h"
#include "gateway/pipeline/notices.h"
#include "gateway/pipeline/outcome.h"
#include "gateway/pipeline/output_filter.h"
#include "gateway/pipeline/references.h"
#include "gateway/pipeline/waiters.h"
#include "gateway/status.h"
#include "gateway/tasks/approvals.h"
#include "gateway/tasks/finish_retry.h"
#include "gateway/tasks/workflows.h"
#include "gateway/workers/policy.h"
#include "rpc/loop.h"

#define MOST_QUEUED_JOBS 1024
#define MOST_REHEARINGS 16
#define QUEUE_PATIENCE_MS (300 * SECOND_MS)

static void admit(struct action *action, bool is_first_try);
static store_admitted_fn on_admitted;
static void follow(struct action *action, const char *id);
static void let_go(struct action *approved);
static void await_turn(struct action *action);
static void execute(void *context);
static void open_network(struct action *action);
static outbound_done_fn on_network_open;
static void run(struct action *action);
static outbound_done_fn on_response;
static void on_executed(struct action *action);
static outbound_done_fn on_network_closed;
static void on_exported(struct action *action, const char *failure);
static void record(struct action *action);
static store_finished_fn on_recorded;
static void reply(struct action *action, const struct store_receipt *receipt);

static void keep_receipt(struct action *action, const struct store_receipt *receipt)
{
    AUTO_WRITER written = {0};
    AUTO_DOCUMENT holder = {0};
    write_map(&written);
    store_put_receipt(&written, receipt);
    writer_decode(&written, &holder);
    document_free(&action->receipt);
    document_copy(&action->receipt, field(&holder.root, "receipt"));
}

static void decide(struct action *action)
{
    AUTO_WRITER question = {0};
    sessions_recall_standing(action->gateway, action->caller.session, &action->standing);
    records_question(action, &question);
    revision_ask_in_turn(action->gateway, action->caller.agent, "decide", &question, road_take_verdict,
                         action);
}

void road_enter(struct action *action)
{
    references_find(action, decide);
}

void road_call(struct gateway *gateway, const struct caller *caller, const value_t *request,
               struct asker *asker)
{
    road_enter(action_new(gateway, caller, request, asker));
}

void road_decide(struct gateway *gateway, const struct caller *caller, const value_t *request,
                 struct asker *asker)
{
    struct action *action = action_new(gateway, caller, request, asker);
    action->only_decides = true;
    road_enter(action);
}

/* A workflow or an agent's own program must not keep its calls from their turn, and memory needs none. */
static bool takes_turn(const struct action *action)
{
    return action->origin != ORIGIN_PROFILE && !action_is_kind(action, "steps") &&
           !action_is_kind(action, "memory");
}

static bool has_room(const struct action *action)
{
    return !takes_turn(action) || fair_has_room(&action->gateway->jobs, action->caller.agent,
                                                action->gateway->most_queued_per_agent, MOST_QUEUED_JOBS);
}

/* Denies an allowed call that this daemon cannot take on now. */
static void check_capacity(struct action *action)
{
    struct gateway *gateway = action->gateway;
    const char *problem = field_text(&gateway->walls.root, "problem");
    if (gateway->stopping || action->cancellation)
        action_end_as(action, "denied", "stopped", "%s",
                      action->cancellation ? action->cancellation : ENDING_DAEMON_STOPS);
    else if (action_is_pending(action))
        return;
    else if (problem && action_needs_keeper(action))
        action_end_as(action, "denied", "isolation_unavailable", "This host cannot make a sandbox: %s.",
                      problem);
    else if (!has_room(action))
        action_end_as(action, "denied", "overloaded",
                      "Too many jobs are waiting; let some end, then call again.");
}

void road_take_verdict(void *context, struct revision *revision, struct message *verdict)
{
    struct action *action = context;
    action->stage = STAGE_ADMITTING;
    action->decided_ms = clock_steady_ms();
    action->revision = string_copy(revision->hash);
    action_begin_screening(action, revision->screen);
    endings_from_verdict(action, verdict);
    if (action->policy_failure)
        revision_log_failure(revision, action->id, action->policy_failure);
    if (field_true(action->decision, "shapes")) {
        action->shaper = revision;
        revision->holders++;
    }
    action->is_confidential =
        action_is_kind(action, "memory") || field_true(action->decision, "confidential") ||
        field(&revision->confidential.root, field_text_or(&action->request.root, "capability", ""));
    /* An approval is not spent on a refusal that will pass. */
    if (action->origin == ORIGIN_APPROVAL && (action->gateway->stopping || !has_room(action))) {
        action_free(action);
        return;
    }
    if (action_is_pending(action) || (!action->ending.status && !action->only_decides))
        check_capacity(action);
    if (!action->ending.status && !action->only_decides) {
        records_envelope(action, &revision->authorities.root);
        /* The place in line is taken now, so that calls being admitted count against the limit. */
        action->turn = (struct fair_ticket){.on_granted = execute, .context = action};
        if (takes_turn(action))
            fair_enter(&action->gateway->jobs, action->caller.agent, &action->turn);
    }
    admit(action, true);
}

/* A key is looked up whatever the verdict, so a retry gets its first answer even after a reload. */
static void admit(struct action *action, bool is_first_try)
{

    bool is_approved = action->origin == ORIGIN_APPROVAL;
    if (is_approved)
        asking_write_admission(action, is_first_try);
    else
        records_admission(action, is_first_try);
    (is_approved ? store_admit_approved : store_admit)(action->gateway->store, &action->admission,
                                                       on_admitted, action);
}

static void learn_state(struct action *action, const struct session_state *state)
{
    AUTO_WRITER written = {0};
    AUTO_DOCUMENT output = {0};
    write_map(&written);
    put_map(&written, "standing");
    put_text(&written, "labels", state->labels);
    put_text(&written, "grants", state->grants);
    writer_decode(&written, &output);
    sessions_learn_standing(action->gateway, action->caller.session, &output.root);
}

static void on_admitted(void *context, const struct admission_result *output,
                        const struct store_error *failure)
{
    struct action *action = context;
    action_forget_encoded(action);
    if (output && output->session_state)
        learn_state(action, output->session_state);
    if (output && output->kind == ADMISSION_OUTDATED && action->rehearings++ < MOST_REHEARINGS) {
        action_forget_verdict(action);
        decide(action);
    } else if (action->origin == ORIGIN_APPROVAL && (failure || output->kind == ADMISSION_EXISTING)) {
        let_go(action);
    } else if (failure) {
        endings_from_store_failure(action, failure);
        outcome_bare_result(action);
        reply(action, NULL);
    } else if (output->kind == ADMISSION_EXISTING) {
        action->asker->has_joined = true;
        follow(action, output->existing);
    } else if (endings_from_admission(action, output)) {
        fair_leave(&action->gateway->jobs, &action->turn);
        admit(action, false);
    } else if (action_is_pending(action)) {
        if (!output->is_approved)
            notifying_of_pending(action);
        approval_sweep_soon(action->gateway);
        follow(action, action->id);
    } else if (action->ending.status || action->only_decides) {
        reply(action, &output->receipt);
    } else if (action_is_kind(action, "steps")) {
        workflow_drive(action->gateway, action->id);
        action->asker ? follow(action, action->id) : let_go(action);
    } else {
        keep_receipt(action, &output->receipt);
        await_turn(action);
    }
}

static int64_t wait_ms(const value_t *request, int64_t spent_ms)
{
    if (!field(request, "wait"))
        return -1;
    int64_t left = (int64_t)(value_number(field(request, "wait"), 0) * SECOND_MS) - spent_ms;
    return left > 0 ? left : 0;
}

static int64_t remaining_wait_ms(const struct action *action)
{
    /* What memory returns is not stored, so the caller stays for it. */
    if (action->stage == STAGE_QUEUED && action_is_kind(action, "memory"))
        return -1;
    return wait_ms(&action->request.root, clock_steady_ms() - action->received_ms);
}

/* Hands the caller over to the action with this id, which is an earlier one or waits in the store. */
static void follow(struct action *action, const char *id)
{
    waiting_follow(action->gateway, action->caller.session, id, remaining_wait_ms(action),
                   field(&action->request.root, "wait") != NULL, action->asker);
    action_free(action);
}

/* It has ended in the store, or is still approved there and will be taken up again. */
static void let_go(struct action *approved)
{
    waiting_wake(approved->gateway, approved->id);
    action_free(approved);
}

static void give_up_waiting(void *context)
{
    action_end_as(context, "denied", "overloaded",
                  "The job waited five minutes for its turn and never ran; call again later.");
    record(context);
}

static void await_turn(struct action *action)
{
    action->stage = STAGE_QUEUED;
    action->admitted_ms = clock_steady_ms();
    if (action->asker)
        action_add_waiter(action, action->asker, remaining_wait_ms(action));
    else
        waiting_wake(action->gateway, action->id);
    action->asker = NULL;
    if (action->turn.granted || action->cancellation || !takes_turn(action)) {
        execute(action);
        return;
    }
    action->patience = timer_new(action->gateway->loop, give_up_waiting, action);
    timer_start(action->patience, QUEUE_PATIENCE_MS);
}

/* Runs once the decision is durable and the job's turn has come, in whichever order those happen. */
static void execute(void *context)
{
    struct action *action = context;
    if (action->stage != STAGE_QUEUED)
        return;
    if (action->cancellation) {
        endings_from_withdrawal(action);
        record(action);
        return;
    }
    timer_free(action->patience);
    action->patience = NULL;
    action->stage = STAGE_RUNNING;
    action->started_ms = clock_steady_ms();
    if (action_is_kind(action, "memory"))
        memory_job_run(action, record);
    else
        references_load_change(action, open_network);
}

static void open_network(struct action *action)
{
    bool has_network =
        value_count(field(action_job(action), "egress")) > 0 || field(action->decision, "leases");
    if (has_network && !action->ending.status)
        outbound_open(action, on_network_open);
    else
        run(action);
}

static void on_network_open(struct action *action, const char *failure)
{
    if (failure)
        action_end_as(action, "denied", "egress_unavailable",
                      "The job's network could not be set up (%s); call again.", failure);
    if (!failure && !action->cancellation && field(action->decision, "leases"))
        leasing_begin(action, run);
    else
        run(action);
}

static void run(struct action *action)
{
    if (action->cancellation)
        endings_from_withdrawal(action);
    if (action->ending.status)
        on_executed(action);
    else if (action_sends_request(action))
        outbound_send(action, on_response);
    else
        execution_start(action, on_executed);
}

static void on_response(struct action *action, const char *failure)
{
    (void)failure;
    if (action_is_kind(action, "mcp")) {
        tool_result_take(action);
    } else {
        traffic_screen_response(action);
        endings_from_response(action);
    }
    on_executed(action);
}

static void export(struct action *action)
{
    if (action->ending.status)
        record(action);
    else
        export_artifacts(action, on_exported);
}

static void on_executed(struct action *action)
{
    action->stage = STAGE_RECORDING;
    if (action->outbound)
        outbound_close(action, on_network_closed);
    else
        export(action);
}

static void on_network_closed(struct action *action, const char *failure)
{
    (void)failure;
    if (action->leasing)
        leasing_end(action, export);
    else
        export(action);
}

static void end_unrecorded(struct action *action, const char *failure)
{
    log_line("cannot record the outcome of %s, so it is withheld: %s", action->id, failure);
    action_end_as(action, "unknown", "interrupted", ENDING_UNRECORDED);
}

static void on_exported(struct action *action, const char *failure)
{
    proposal_describe(action);
    if (failure)
        end_unrecorded(action, failure);
    else
        (action_is_kind(action, "mcp") ? tool_result_take : endings_from_report)(action);
    record(action);
}

static void store_outcome(struct action *action)
{

    endings_from_screening(action);
    outcome_write(action);
    store_finish(action->gateway->store, &action->outcome, on_recorded, action);
    fair_leave(&action->gateway->jobs, &action->turn);
}

static void record(struct action *action)
{
    action->stage = STAGE_RECORDING;
    timer_free(action->patience);
    action->patience = NULL;
    shaping_apply(action, store_outcome);
}

static void on_recorded(void *context, const struct store_receipt *receipt, const struct store_error *failure)
{
    struct action *action = context;
    if (failure) {
        end_unrecorded(action, failure->message);
        outcome_bare_result(action);
        abandon_action(action->gateway, action->id);
    }
    reply(action, receipt);
}

static void answer(struct action *action)
{
    AUTO_WRITER result = {0};
    outcome_reply(action, action->receipt.zone ? &action->receipt.root : NULL, &result);
    if (action->asker)
        action->asker->answer(action->asker, writer_finish(&result));
    action_answer_waiters(action, writer_finish(&result));
    action_free(action);
}

/* Without a receipt, it keeps the one that it has. */
static void reply(struct action *action, const struct store_receipt *receipt)
{
    if (receipt)
        keep_receipt(action, receipt);
    alerts_weigh(action, answer);
}

static void cancel(struct action *action, const char *reason)
{
    if (action->cancellation)
        return;
    action->cancellation = reason;
    if (action->stage == STAGE_RUNNING)
        (action_sends_request(action) ? outbound_cancel : execution_cancel)(action);
    else
        execute(action);
}

void road_wait(struct gateway *gateway, const struct caller *caller, const value_t *request,
               struct asker *asker)
{
    waiting_follow(gateway, caller->session, field_text(request, "id"), wait_ms(request, 0),
                   !field_true(request, "until_pending"), asker);
}

void road_cancel(struct gateway *gateway, const struct caller *caller, const value_t *request,
                 struct asker *asker)
{
    struct action *action = action_find(gateway, caller->session, field_text(request, "id"));
    if (!action) {
        waiting_withdraw(gateway, caller->session, field_text(request, "id"), wait_ms(request, 0), asker);
        return;
    }
    cancel(action, ENDING_CANCELLED);
    road_wait(gateway, caller, request, asker);
}

static bool is_meant(const char *wanted, const char *actual)
{
    return !wanted || strcmp(wanted, actual) == 0;
}

bool road_lists_session(const value_t *sessions, const char *session)
{
    for (size_t i = 0; i < value_count(sessions); i++) {
        if (span_equal(value_bytes(value_at(sessions, i)), span_of(session)))
            return true;
    }
    return false;
}

void road_cancel_some(struct gateway *gateway, struct road_scope scope, const char *reason)
{
    /* Otherwise a slot freed here could start a job that is about to be cancelled. */
    bool was_paused = gateway->jobs.paused;
    fair_set_paused(&gateway->jobs, true);
    struct action *action;
    TAILQ_FOREACH (action, &gateway->actions, link) {
        if (is_meant(scope.agent, action->caller.agent) && is_meant(scope.session, action->caller.session) &&
            (is_meant(scope.action, action->id) ||
             field_is(field(&action->request.root, "parent"), "id", scope.action)) &&
            (!scope.sessions || road_lists_session(scope.sessions, action->caller.session)))
            cancel(action, reason);
    }
    fair_set_paused(&gateway->jobs, was_paused);
}
