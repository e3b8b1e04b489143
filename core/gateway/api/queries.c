#include "gateway/api/queries.h"

#include "base/memory.h"
#include "gateway/workers/policy.h"

#define MAX_READ_SIZE ((int64_t)(4 * MIB))

static void on_capabilities(void *asker, struct revision *revision, struct message *reply)
{
    (void)revision;
    if (reply->kind == MESSAGE_REPLY)
        asker_relay(asker, reply->body, NULL);
    else
        ((struct asker *)asker)
            ->refuse(asker, REFUSAL_UNAVAILABLE, "the policy could not list its capabilities");
}

struct listing {
    struct gateway *gateway;
    struct caller caller;
    struct asker *asker;
};

static void on_standing(void *context, const value_t *output, const struct store_error *failure)
{
    struct listing *listing = context;
    AUTO_WRITER question = {0};
    write_map(&question);
    caller_put(&listing->caller, &question);
    put_fields(&question, output, "standing", NULL);
    if (field(output, "standing"))
        revision_ask_in_turn(listing->gateway, listing->caller.agent, "capabilities", &question,
                             on_capabilities, listing->asker);
    else
        listing->asker->refuse(listing->asker, failure ? REFUSAL_UNAVAILABLE : REFUSAL_UNAUTHENTICATED,
                               failure ? failure->message : "this session is over");
    free(listing);
}

void inquiries_capabilities(struct gateway *gateway, const struct caller *caller, const value_t *request,
                            struct asker *asker)
{
    (void)request;
    struct listing *listing = memory_new(sizeof *listing);
    AUTO_WRITER input = {0};
    *listing = (struct listing){gateway, *caller, asker};
    write_map(&input);
    put_text(&input, "session", caller->session);
    store_submit(gateway->store, STORE_SESSION_STATE, &input, on_standing, listing);
}

static void on_artifact(void *context, const value_t *output, const struct store_error *failure)
{
    struct asker *asker = context;
    if (output && value_count(output) == 0)
        asker->refuse(asker, REFUSAL_NOT_FOUND,
                      "this session has no finished action with this id and artifact");
    else
        asker_relay(asker, output, failure);
}

void inquiries_artifact(struct gateway *gateway, const struct caller *caller, const value_t *request,
                        struct asker *asker)
{
    int64_t length = (int64_t)value_number(field(request, "length"), (double)STORE_PART_SIZE);
    AUTO_WRITER input = {0};
    write_map(&input);
    put_text(&input, "session", caller->session);
    put_fields(&input, request, "id", "name", NULL);
    put_int(&input, "offset", (int64_t)value_number(field(request, "offset"), 0));
    put_int(&input, "length", length < MAX_READ_SIZE ? length : MAX_READ_SIZE);
    store_submit(gateway->store, STORE_ARTIFACT, &input, on_artifact, asker);
}
