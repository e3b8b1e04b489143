#include "gateway/jobs/network.h"

#include "base/clock.h"
#include "base/memory.h"
#include "gateway/pipeline/admission.h"
#include "gateway/workers/policy.h"
#include "rpc/loop.h"

#include <string.h>

/* How long after a request should have been answered a silent egress is taken to be stuck. */
#define GRACE_MS (60 * SECOND_MS)

/* As long as the requests for one lease may take. */
#define MINTING_MS (40 * SECOND_MS)

struct outbound {
    outbound_done_fn *done;
    /* Where the answer goes. */
    struct document *answer;
    struct timer *deadline;
    bool is_open;
    /* The latest revision that the job was held against, and what that would give it. */
    char *reviewed;
    struct writer review;
};

/* The action may have ended by the time that its review is answered. */
struct pending_review {
    struct gateway *gateway;
    struct caller caller;
    char *id;
};

void outbound_free(struct outbound *outbound)
{
    if (!outbound)
        return;
    timer_free(outbound->deadline);
    writer_free(&outbound->review);
    free(outbound->reviewed);
    free(outbound);
}

void outbound_use_egress(struct gateway *gateway, struct message *offer)
{
    struct channel *lost = gateway->egress;
    gateway->egress_key = (struct envelope_key){0};
    digest_from(&gateway->egress_key.secret, field_bytes(offer->body, "key"));
    gateway->egress = channel_new(gateway->loop, fd_list_take(&offer->fds, 0), NULL, NULL, NULL);
    channel_free(lost);
}

static void on_answer(void *context, struct message *reply)
{
    struct action *action = context;
    struct outbound *outbound = action->outbound;
    timer_stop(outbound->deadline);
    if (reply->kind == MESSAGE_REPLY)
        document_copy(outbound->answer, reply->body);
    if (outbound->answer == &action->supplies)
        action->link_socket = fd_list_take(&reply->fds, 0);
    outbound->done(action, reply->kind == MESSAGE_REPLY ? NULL : reply->name);
}

static void begin_request(const struct action *action, struct writer *request)
{
    write_map(request);
    put_text(request, "action", action->id);
}

static void ask(struct action *action, const char *name, struct writer *request, int64_t expected_ms,
                struct document *answer)
{
    action->outbound->answer = answer;
    timer_start(action->outbound->deadline, expected_ms + GRACE_MS);
    channel_call(action->gateway->egress, name, writer_finish(request), NULL, on_answer, action);
}

static void send_open(struct action *action)
{
    AUTO_WRITER request = {0};
    write_map(&request);
    put_encoded(&request, "review", writer_finish(&action->outbound->review));
    write_text(&request, "envelope");
    envelope_seal(&action->gateway->egress_key, writer_finish(&action->envelope),
                  clock_steady_ms() + ENVELOPE_LIFETIME_MS, &request);
    action->outbound->is_open = true;
    ask(action, "open", &request, 0, &action->supplies);
}

static void send_review(struct action *action)
{
    AUTO_WRITER request = {0};
    begin_request(action, &request);
    put_encoded(&request, "review", writer_finish(&action->outbound->review));
    channel_call(action->gateway->egress, "narrow", writer_finish(&request), NULL, NULL, NULL);
}

/* Its quotas are already paid. A denial for any other reason, or an error, withdraws everything. */
static void keep_review(struct action *action, const struct revision *revision, const value_t *verdict)
{
    struct outbound *outbound = action->outbound;
    bool is_approved = action->origin == ORIGIN_APPROVAL && field_is(verdict, "decision", "ask");
    free(outbound->reviewed);
    outbound->reviewed = string_copy(revision->hash);
    writer_free(&outbound->review);
    write_map(&outbound->review);
    if (!field_is(verdict, "decision", "allow") && !field(verdict, "over_quota") && !is_approved)
        return;
    put_fields(&outbound->review, verdict, "hosts", NULL);
    put_map(&outbound->review, "job");
    put_fields(&outbound->review, field(verdict, "job"), "egress", "credentials", NULL);
}

static void review(struct action *action);

static void on_reviewed(void *context, struct revision *revision, struct message *reply)
{
    struct pending_review *pending = context;
    struct action *action = action_find(pending->gateway, pending->caller.session, pending->id);
    free(pending->id);
    free(pending);
    if (!action || action->stage != STAGE_RUNNING)
        return;
    if (revision == action->gateway->revision)
        keep_review(action, revision, reply->kind == MESSAGE_REPLY ? reply->body : NULL);
    if (!action->outbound->is_open)
        review(action);
    else if (revision == action->gateway->revision)
        send_review(action);
}

/* A job that waited for its turn across a reload is reviewed before it is opened. */
static void review(struct action *action)
{
    struct gateway *gateway = action->gateway;
    if (strcmp(action->outbound->reviewed, gateway->revision->hash) == 0) {
        if (!action->outbound->is_open)
            send_open(action);
        return;
    }
    struct pending_review *pending = memory_new(sizeof *pending);
    *pending = (struct pending_review){gateway, action->caller, string_copy(action->id)};
    AUTO_WRITER question = {0};
    records_question(action, &question);
    revision_ask_in_turn(gateway, action->caller.agent, "decide", &question, on_reviewed, pending);
}

void outbound_review_all(struct gateway *gateway)
{
    struct action *action;
    TAILQ_FOREACH (action, &gateway->actions, link) {
        if (action->stage == STAGE_RUNNING && action->outbound && action->outbound->is_open)
            review(action);
    }
}

void outbound_open(struct action *action, outbound_done_fn *done)
{
    action->outbound = memory_new(sizeof *action->outbound);
    *action->outbound = (struct outbound){
        done, .deadline = timer_new(action->gateway->loop, gateway_egress_is_stuck, action->gateway),
        .reviewed = string_copy(action->revision)};
    review(action);
}

void outbound_mint(struct action *action, struct document *minted, outbound_done_fn *done)
{
    AUTO_WRITER request = {0};
    begin_request(action, &request);
    action->outbound->done = done;
    ask(action, "mint", &request, MINTING_MS, minted);
}

void outbound_send(struct action *action, outbound_done_fn *done)
{
    AUTO_WRITER request = {0};
    begin_request(action, &request);
    action->outbound->done = done;
    ask(action, "send", &request, action_time_limit_ms(action), &action->report);
}

void outbound_cancel(struct action *action)
{
    AUTO_WRITER request = {0};
    begin_request(action, &request);
    channel_call(action->gateway->egress, "cancel", writer_finish(&request), NULL, NULL, NULL);
}

void outbound_close(struct action *action, outbound_done_fn *done)
{
    AUTO_WRITER request = {0};
    begin_request(action, &request);
    put_bool(&request, "drains", action->run.ending == RUN_EXITED);
    action->outbound->done = done;
    ask(action, "close", &request, 0, &action->ledger);
}
