#include "gateway/api/queries.h"

#include "base/memory.h"
#include "gateway/workers/policy.h"

#define MAX_READ_SIZE ((int64_t)(4 * MIB))

static void on_capabilities(void *requester, struct revision *revision, struct message *reply)
{
    (void)revision;
    requester_relay(requester, reply->kind == MESSAGE_REPLY ? reply->body : NULL,
                    "the policy could not list its capabilities");
}

struct listing {
    struct gateway *gateway;
    struct caller caller;
    struct requester *requester;
};

static void on_session_state(void *context, const value_t *output, const struct store_error *error)
{
    struct listing *listing = context;
    AUTO_WRITER question = {0};
    write_map(&question);
    caller_put(&listing->caller, &question);
    put_fields(&question, output, "standing", NULL);
    if (field(output, "standing"))
        policy_ask_in_turn(listing->gateway, listing->caller.agent, "capabilities", &question,
                           on_capabilities, listing->requester);
    else
        listing->requester->refuse(listing->requester, error ? REFUSAL_UNAVAILABLE : REFUSAL_UNAUTHENTICATED,
                                   error ? error->message : "this session is over");
    free(listing);
}

void queries_capabilities(struct gateway *gateway, const struct caller *caller, const value_t *request,
                          struct requester *requester)
{
    (void)request;
    struct listing *listing = memory_new(sizeof *listing);
    AUTO_WRITER input = {0};
    *listing = (struct listing){gateway, *caller, requester};
    write_map(&input);
    put_text(&input, "session", caller->session);
    store_submit(gateway->store, STORE_SESSION_STATE, &input, on_session_state, listing);
}

static void on_artifact(void *context, struct buffer *output, const struct store_error *error)
{
    struct requester *requester = context;
    /* An empty map is one byte. */
    if (!error && output->size <= 1)
        requester->refuse(requester, REFUSAL_NOT_FOUND,
                          "this session has no finished action with this id and artifact");
    else
        requester_relay_stored(requester, output, error);
}

void queries_artifact(struct gateway *gateway, const struct caller *caller, const value_t *request,
                      struct requester *requester)
{
    int64_t length = (int64_t)value_number(field(request, "length"), (double)STORE_PART_SIZE);
    AUTO_WRITER input = {0};
    write_map(&input);
    put_text(&input, "session", caller->session);
    put_fields(&input, request, "id", "name", NULL);
    put_int(&input, "offset", (int64_t)value_number(field(request, "offset"), 0));
    put_int(&input, "length", length < MAX_READ_SIZE ? length : MAX_READ_SIZE);
    store_submit_encoded(gateway->store, STORE_ARTIFACT, &input, on_artifact, requester);
}
