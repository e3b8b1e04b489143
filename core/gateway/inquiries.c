#include "gateway/inquiries.h"

#include "base/memory.h"
#include "gateway/endings.h"
#include "gateway/revision.h"

#define MAX_READ_SIZE ((int64_t)(4 * MIB))

static void on_capabilities(void *asker, struct revision *revision, struct message *reply)
{
    (void)revision;
    asker_relay(asker, reply->kind == MESSAGE_REPLY ? reply->body : NULL,
                "the policy could not list its capabilities");
}

void inquiries_capabilities(struct gateway *gateway, const struct caller *caller, const value_t *request,
                            struct asker *asker)
{
    (void)request;
    AUTO_WRITER question = {0};
    write_map(&question);
    caller_put(caller, &question);
    revision_ask_in_turn(gateway, caller->agent, "capabilities", &question, on_capabilities, asker);
}

static void on_artifact(void *context, const value_t *output, const char *failure)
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
    store_submit(gateway->store, "artifact", &input, on_artifact, asker);
}

static void on_action(void *context, const value_t *output, const char *failure)
{
    struct asker *asker = context;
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

void inquiries_stored_action(struct gateway *gateway, const char *session, const char *id,
                             struct asker *asker)
{
    AUTO_WRITER input = {0};
    write_map(&input);
    put_text(&input, "id", id);
    put_text(&input, "session", session);
    store_submit(gateway->store, "action", &input, on_action, asker);
}
