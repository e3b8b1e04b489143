/* Everything that a person who approves can ask for, on any agents' socket. Each request carries their token.
 * These methods are not a public interface. */
#include "frontend/request.h"

#include "frontend/server.h"
#include "gateway/revision.h"
#include "gateway/waiting.h"

static void on_answered(void *context, const value_t *output, const char *failure)
{
    struct request *request = context;
    if (field(output, "state"))
        waiting_look(request->connection->server->gateway);
    asker_relay(&request->asker, output, failure);
}

static void ask_store(struct request *request, const value_t *parameters)
{
    AUTO_WRITER input = {0};
    AUTO_TALLY tally;
    write_map(&input);
    put_fields(&input, parameters, "token", "id", "after", "decision", "for", NULL);
    /* It reaches the agent. */
    screen_tally_begin(&tally, request->connection->server->gateway->revision->screen);
    write_text(&input, "reason");
    field(parameters, "reason") ? (void)screen_value(&tally, field(parameters, "reason"), &input)
                                : write_nil(&input);
    request->connection->waits_for_request = true;
    store_submit(request->connection->server->gateway->store, request->method->name, &input, on_answered,
                 request);
}

// clang-format off
#define PERSON .handle = ask_store, .open_to_strangers = true
#define TOKEN {"token", PARAMETER_TEXT, true, 1024}

const struct method person_methods[] = {
    {"approvals.list", PERSON, .parameters = {TOKEN, {"id", PARAMETER_TEXT, false, 128}, {"after", PARAMETER_COUNT}}},
    {"approval.vote", PERSON, .parameters = {TOKEN, {"id", PARAMETER_TEXT, true, 128}, {"decision", PARAMETER_TEXT, true, 16},
        {"reason", PARAMETER_TEXT, false, 1000}, {"for", PARAMETER_SECONDS}}},
    {"remembered.list", PERSON, .parameters = {TOKEN}},
    {"remembered.forget", PERSON, .parameters = {TOKEN, {"id", PARAMETER_TEXT, true, 128}}},
    {0},
};
// clang-format on
