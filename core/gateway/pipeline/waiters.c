#include "gateway/pipeline/waiters.h"

#include "base/clock.h"
#include "base/memory.h"
#include "gateway/pipeline/pipeline.h"
#include "gateway/status.h"
#include "rpc/loop.h"

#include <string.h>

/* Each is an open request, and the front end bounds those. */
struct follower {
    LIST_ENTRY(follower) link;
    struct gateway *gateway;
    char *session;
    char *id;
    /* On the steady clock; -1 for none. */
    int64_t deadline_ms;
    bool outlasts_pending;
    struct asker *asker;
    struct timer *timer;
};

static void follower_free(struct follower *follower)
{
    timer_free(follower->timer);
    free(follower->session);
    free(follower->id);
    free(follower);
}

static int64_t time_left(const struct follower *follower)
{
    int64_t left = follower->deadline_ms - clock_steady_ms();
    return follower->deadline_ms < 0 ? -1 : left > 0 ? left : 0;
}

static bool join_running(struct follower *follower)
{
    struct action *action = action_find(follower->gateway, follower->session, follower->id);
    if (action) {
        action_add_waiter(action, follower->asker, time_left(follower));
        follower_free(follower);
    }
    return action != NULL;
}

static void answer_stored(struct asker *asker, const value_t *output, const struct store_error *failure)
{
    if (failure || field(output, "status")) {
        asker_relay(asker, output, failure);
    } else if (value_count(output) == 0) {
        asker->refuse(asker, REFUSAL_NOT_FOUND, "this session has no action with this id");
    } else {
        /* The store has it as running, and the gateway has let it go: recording its outcome failed. */
        AUTO_WRITER result = {0};
        write_map(&result);
        put_all_fields(&result, output);
        put_text(&result, "status", "unknown");
        put_text(&result, "code", "interrupted");
        put_text(&result, "message", ENDING_UNRECORDED);
        asker->answer(asker, writer_finish(&result));
    }
}

static void wake(void *context);

/* The store answers in order, so whatever decides the action later finds the follower in the list. */
static void on_stored(void *context, struct stored_action *stored, const struct store_error *failure)
{
    AUTO_DOCUMENT reply = {.root.type = MSGPACK_OBJECT_MAP};
    struct error ignored;
    if (stored && stored->exists)
        document_decode(&reply, buffer_span(&stored->reply), &ignored);
    const value_t *output = failure ? NULL : &reply.root;
    struct follower *follower = context;
    bool is_pending = field_is(output, "status", "pending"),
         is_approved = field_is(output, "status", "running");
    if ((is_pending || is_approved || !field(output, "status")) && join_running(follower))
        return;
    if (!(is_approved || (is_pending && follower->outlasts_pending)) || time_left(follower) == 0) {
        answer_stored(follower->asker, output, failure);
        follower_free(follower);
        return;
    }
    LIST_INSERT_HEAD(&follower->gateway->followers, follower, link);
    if (!follower->timer)
        follower->timer = timer_new(follower->gateway->loop, wake, follower);
    if (time_left(follower) > 0)
        timer_start(follower->timer, time_left(follower) + 1);
}

static void ask(struct follower *follower)
{
    if (join_running(follower))
        return;
    store_read_action(follower->gateway->store, follower->id, follower->session, on_stored, follower);
}

static void wake(void *context)
{
    struct follower *follower = context;
    LIST_REMOVE(follower, link);
    timer_stop(follower->timer);
    ask(follower);
}

static struct follower *follower_new(struct gateway *gateway, const char *session, const char *id,
                                     int64_t wait_ms, struct asker *asker)
{
    struct follower *follower = memory_new(sizeof *follower);
    *follower = (struct follower){.gateway = gateway,
                                  .session = string_copy(session),
                                  .id = string_copy(id),
                                  .deadline_ms = wait_ms < 0 ? -1 : clock_steady_ms() + wait_ms,
                                  .asker = asker};
    return follower;
}

void waiting_follow(struct gateway *gateway, const char *session, const char *id, int64_t wait_ms,
                    bool outlasts_pending, struct asker *asker)
{
    struct follower *follower = follower_new(gateway, session, id, wait_ms, asker);
    follower->outlasts_pending = outlasts_pending;
    ask(follower);
}

void waiting_wake(struct gateway *gateway, const char *id)
{
    for (struct follower *follower = LIST_FIRST(&gateway->followers), *next; follower; follower = next) {
        next = LIST_NEXT(follower, link);
        if (!id || strcmp(follower->id, id) == 0)
            wake(follower);
    }
}

static void on_withdrawn(void *context, const value_t *output, const struct store_error *failure)
{
    struct follower *follower = context;
    (void)output;
    /* It may have been admitted just before. */
    if (!failure)
        road_cancel_some(follower->gateway,
                         (struct road_scope){.session = follower->session, .action = follower->id},
                         ENDING_CANCELLED);
    waiting_wake(follower->gateway, follower->id);
    ask(follower);
}

void waiting_withdraw(struct gateway *gateway, const char *session, const char *id, int64_t wait_ms,
                      struct asker *asker)
{
    AUTO_WRITER input = {0};
    write_map(&input);
    put_text(&input, "id", id);
    put_text(&input, "session", session);
    store_submit(gateway->store, STORE_APPROVAL_WITHDRAW, &input, on_withdrawn,
                 follower_new(gateway, session, id, wait_ms, asker));
}
