#include "gateway/inquiries.h"

#include "base/memory.h"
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
