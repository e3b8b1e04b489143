#include "gateway/api/sessions.h"

#include "base/clock.h"
#include "base/memory.h"
#include "gateway/pipeline/pipeline.h"
#include "gateway/tasks/approvals.h"
#include "rpc/loop.h"

#include <stdio.h>
#include <string.h>

#define KNOWN_STANDINGS 1024
/* Also the longest that a change of the clock goes unnoticed. */
#define LONGEST_SLEEP_MS (60 * SECOND_MS)
#define RETRY_MS SECOND_MS

struct known_standing {
    char session[NAME_SIZE];
    struct document standing;
};

struct asking {
    struct gateway *gateway;
    struct asker *asker;
};

static struct known_standing *place_of(struct gateway *gateway, const char *session)
{
    size_t hash = 0;
    for (const char *at = session; *at; at++)
        hash = hash * 31 + (unsigned char)*at;
    if (!gateway->standings)
        gateway->standings = memory_new(KNOWN_STANDINGS * sizeof *gateway->standings);
    return &gateway->standings[hash % KNOWN_STANDINGS];
}

void sessions_recall_standing(struct gateway *gateway, const char *session, struct document *standing)
{
    const struct known_standing *known = place_of(gateway, session);
    document_copy(standing, strcmp(known->session, session) == 0 ? &known->standing.root
                                                                 : &(value_t){.type = MSGPACK_OBJECT_MAP});
}

void sessions_learn_standing(struct gateway *gateway, const char *session, const value_t *output)
{
    struct known_standing *known = place_of(gateway, session);
    if (!field(output, "standing"))
        return;
    snprintf(known->session, sizeof known->session, "%s", session);
    document_free(&known->standing);
    document_copy(&known->standing, field(output, "standing"));
}

void sessions_heed(struct gateway *gateway, const value_t *output)
{
    const value_t *ended = field(output, "ended_sessions"), *stopped = field(output, "stopped_sessions");
    if (value_count(ended) > 0) {
        road_cancel_some(gateway, (struct road_scope){.sessions = ended}, SESSION_OVER);
        gateway->on_sessions_ended(ended);
        sessions_expire_within(gateway, 0);
    }
    if (value_count(stopped) > 0)
        road_cancel_some(gateway, (struct road_scope){.sessions = stopped},
                         "An administrator, or an alert of theirs, stopped this action.");
    if (value_count(ended) + value_count(stopped) > 0)
        approval_sweep_soon(gateway);
}

static void on_swept(void *context, const value_t *output, const struct store_error *failure)
{
    struct gateway *gateway = context;
    int64_t sleep_ms = field_int(output, "next", INT64_MAX) - clock_wall_ms();
    sessions_heed(gateway, output);
    /* A reader may have kept the log from being emptied. */
    if (failure || field_true(output, "has_erased"))
        sessions_expire_within(gateway, RETRY_MS);
    if (!failure)
        sessions_expire_within(gateway, sleep_ms < 0                  ? 0
                                        : sleep_ms < LONGEST_SLEEP_MS ? sleep_ms + 1
                                                                      : LONGEST_SLEEP_MS);
}

static void sweep(void *context)
{
    struct gateway *gateway = context;
    AUTO_WRITER input = {0};
    gateway->next_expiry_ms = 0;
    write_map(&input);
    store_submit(gateway->store, STORE_EXPIRE, &input, on_swept, gateway);
}

void sessions_expire_within(struct gateway *gateway, int64_t milliseconds)
{
    if (!gateway->expiry)
        gateway->expiry = timer_new(gateway->loop, sweep, gateway);
    if (gateway->next_expiry_ms && gateway->next_expiry_ms <= clock_steady_ms() + milliseconds)
        return;
    gateway->next_expiry_ms = clock_steady_ms() + milliseconds;
    timer_start(gateway->expiry, milliseconds);
}

static void on_answered(void *context, const value_t *output, const struct store_error *failure)
{
    struct asking *asking = context;
    struct asker *asker = asking->asker;
    AUTO_WRITER closed = {0};
    sessions_heed(asking->gateway, output);
    write_map(&closed);
    put_int(&closed, "closed", (int64_t)value_count(field(output, "ended_sessions")));
    if (field(output, "expires"))
        sessions_expire_within(asking->gateway,
                               field_int(output, "expires", 0) * SECOND_MS > clock_wall_ms()
                                   ? field_int(output, "expires", 0) * SECOND_MS - clock_wall_ms()
                                   : 0);
    if (field(output, "refusal"))
        asker->refuse(asker, REFUSAL_BAD_PARAMETERS, field_text(output, "refusal"));
    else if (failure || field(output, "token"))
        asker_relay(asker, output, failure);
    else if (field(output, "ended_sessions"))
        asker->answer(asker, writer_finish(&closed));
    else
        asker->refuse(asker, REFUSAL_NOT_FOUND, "this session has opened no session with this id");
    free(asking);
}

static void submit(struct gateway *gateway, enum store_operation operation, const struct caller *caller,
                   struct writer *input, struct asker *asker)
{
    struct asking *asking = memory_new(sizeof *asking);
    *asking = (struct asking){gateway, asker};
    put_text(input, "session", caller->session);
    store_submit(gateway->store, operation, input, on_answered, asking);
}

void sessions_open(struct gateway *gateway, const struct caller *caller, const value_t *request,
                   struct asker *asker)
{
    AUTO_WRITER input = {0};
    write_map(&input);
    put_fields(&input, request, "capabilities", "ttl", "on_behalf_of", NULL);
    submit(gateway, STORE_SESSION_OPEN, caller, &input, asker);
}

void sessions_close(struct gateway *gateway, const struct caller *caller, const value_t *request,
                    struct asker *asker)
{
    AUTO_WRITER input = {0};
    write_map(&input);
    put_text(&input, "id", field_text(request, "session"));
    submit(gateway, STORE_SESSION_CLOSE, caller, &input, asker);
}
