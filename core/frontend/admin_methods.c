/* Everything that the command line asks for on the admin socket. These methods are not a public interface. */
#include "frontend/request.h"

#include "base/memory.h"
#include "gateway/api/admin.h"
#include "gateway/api/rollback.h"
#include "gateway/api/run.h"
#include "gateway/api/sessions.h"
#include "gateway/pipeline/pipeline.h"
#include "gateway/tasks/checkpoints.h"

static char *actor_of(const struct request *request)
{
    return string_copy(request->connection->peer.name);
}

static void write_with_actor(const struct request *request, const value_t *parameters, struct writer *input)
{
    write_map(input);
    put_all_fields(input, parameters);
    AUTO_FREE char *actor = actor_of(request);
    put_text(input, "actor", actor);
}

static void submit(struct request *request, const value_t *parameters, store_done_fn *done, void *context)
{
    AUTO_WRITER input = {0};
    write_with_actor(request, parameters, &input);
    store_submit(request->connection->server->gateway->store, request->method->operation, &input, done,
                 context);
}

/* For a method that is one operation of the store. */
static void ask_store(struct request *request, const value_t *parameters)
{
    submit(request, parameters, asker_relay, &request->asker);
}

struct token_change {
    struct request *request;
    char *agent;
};

/* The store answers in order, so a hello with the old token is either refused or already an agent here. */
static void on_token_changed(void *context, const value_t *output, const struct store_error *failure)
{
    struct token_change *change = context;
    struct server *server = change->request->connection->server;
    if (!failure)
        server_disconnect(server, change->agent);
    if (!failure && !field(output, "token"))
        road_cancel_some(server->gateway, (struct road_scope){.agent = change->agent},
                         "The agent's token was revoked.");
    sessions_heed(server->gateway, output);
    asker_relay(&change->request->asker, output, failure);
    free(change->agent);
    free(change);
}

static void change_token(struct request *request, const value_t *parameters)
{
    struct token_change *change = memory_new(sizeof *change);
    *change = (struct token_change){request, string_copy(field_text(parameters, "name"))};
    submit(request, parameters, on_token_changed, change);
}

static void read_with_actor(const struct request *request, const value_t *parameters, struct document *given)
{
    AUTO_WRITER written = {0};
    write_with_actor(request, parameters, &written);
    writer_decode(&written, given);
}

static void begin_halt(struct request *request, const value_t *parameters)
{
    AUTO_DOCUMENT given = {0};
    read_with_actor(request, parameters, &given);
    oversight_halt(request->connection->server->gateway, &given.root, &request->asker);
}

static void sign_and_ask_store(struct request *request, const value_t *parameters)
{
    AUTO_WRITER input = {0};
    write_with_actor(request, parameters, &input);
    signing_then_submit(request->connection->server->gateway, request->method->operation, &input, asker_relay,
                        &request->asker);
}

static void roll_back(struct request *request, const value_t *parameters)
{
    AUTO_FREE char *actor = actor_of(request);
    entrances_roll_back(request->connection->server->gateway, actor, field_text(parameters, "id"),
                        &request->asker);
}

static void list_upstream_tools(struct request *request, const value_t *parameters)
{
    AUTO_FREE char *actor = actor_of(request);
    entrances_list_tools(request->connection->server->gateway, actor, parameters, &request->asker);
}

static void on_session_closed(void *context, const value_t *output, const struct store_error *failure)
{
    struct request *request = context;
    sessions_heed(request->connection->server->gateway, output);
    asker_relay(&request->asker, output, failure);
}

static void close_session(struct request *request, const value_t *parameters)
{
    submit(request, parameters, on_session_closed, request);
}

static void run_profile(struct request *request, const value_t *parameters)
{
    AUTO_DOCUMENT given = {0};
    read_with_actor(request, parameters, &given);
    profile_run_start(request->connection->server->gateway, &given.root, &request->asker);
}

static void on_monitor_answer(void *asker, struct message *reply)
{
    if (reply->kind == MESSAGE_REPLY)
        asker_relay(asker, reply->body, NULL);
    else
        ((struct asker *)asker)->refuse(asker, REFUSAL_UNAVAILABLE, reply->name);
}

static void ask_monitor(struct request *request, const char *name, const value_t *parameters)
{
    AUTO_WRITER input = {0};
    write_with_actor(request, parameters, &input);
    channel_call(request->connection->server->gateway->monitor, name, writer_finish(&input), NULL,
                 on_monitor_answer, &request->asker);
}

static void reload(struct request *request, const value_t *parameters)
{
    ask_monitor(request, "reload", parameters);
}

static void rekey(struct request *request, const value_t *parameters)
{
    ask_monitor(request, "rekey", parameters);
}

static void on_revision_found(void *context, const value_t *found, const struct store_error *failure)
{
    struct request *request = context;
    if (failure)
        asker_relay(&request->asker, NULL, failure);
    else
        reload(request, found);
}

static void revert(struct request *request, const value_t *parameters)
{
    AUTO_WRITER input = {0};
    write_map(&input);
    put_fields(&input, parameters, "revision", NULL);
    put_bool(&input, "previous", true);
    store_submit(request->connection->server->gateway->store, STORE_POLICY_GET, &input, on_revision_found,
                 request);
}

// clang-format off
#define REVISION {"revision", PARAMETER_TEXT, false, 64}
#define TEXT(name) {name, PARAMETER_TEXT, true, 1024}

const struct method admin_methods[] = {
    {"agent.add", .handle = ask_store, .operation = STORE_AGENT_ADD, .parameters = {TEXT("name"), TEXT("team"), TEXT("environment"),
        {"owner", PARAMETER_TEXT, false, 1024}, {"delegate", PARAMETER_FLAG}}},
    {"agent.list", .handle = ask_store, .operation = STORE_AGENT_LIST},
    {"agent.rotate", .handle = change_token, .operation = STORE_AGENT_ROTATE, .parameters = {TEXT("name")}},
    {"agent.revoke", .handle = change_token, .operation = STORE_AGENT_REVOKE, .parameters = {TEXT("name")}},
    {"user.add", .handle = ask_store, .operation = STORE_USER_ADD, .parameters = {TEXT("name"), {"groups", PARAMETER_LIST, true}}},
    {"user.list", .handle = ask_store, .operation = STORE_USER_LIST, .reads_much = true},
    {"user.rotate", .handle = ask_store, .operation = STORE_USER_ROTATE, .parameters = {TEXT("name")}},
    {"user.revoke", .handle = ask_store, .operation = STORE_USER_REVOKE, .parameters = {TEXT("name")}},
    {"approvals.list", .handle = ask_store, .operation = STORE_APPROVALS_LIST, .reads_much = true,
     .parameters = {{"id", PARAMETER_TEXT, false, 128}, {"after", PARAMETER_COUNT}}},
    {"remembered.list", .handle = ask_store, .operation = STORE_REMEMBERED_LIST, .reads_much = true},
    {"remembered.forget", .handle = ask_store, .operation = STORE_REMEMBERED_FORGET, .parameters = {TEXT("id")}},
    {"halt", .handle = begin_halt, .parameters = {TEXT("kind"), {"name", PARAMETER_TEXT, false, 1024}}},
    {"resume", .handle = ask_store, .operation = STORE_RESUME, .parameters = {TEXT("kind"), {"name", PARAMETER_TEXT, false, 1024}}},
    {"rollback", .handle = roll_back, .parameters = {TEXT("id")}},
    {"pin", .handle = list_upstream_tools, .parameters = {{"server", PARAMETER_TEXT, true, 128},
        {"environment", PARAMETER_TEXT, true, 64}}},
    {"session.list", .handle = ask_store, .operation = STORE_SESSION_LIST, .reads_much = true, .parameters = {{"agent", PARAMETER_TEXT, false, 1024}}},
    {"session.close", .handle = close_session, .operation = STORE_SESSION_CLOSE, .parameters = {TEXT("id")}},
    {"run", .handle = run_profile,
     .parameters = {{"profile", PARAMETER_TEXT, true, 128}, TEXT("agent"), {"args", PARAMETER_LIST, true},
                    {"console", PARAMETER_ARGUMENTS, true}, {"on_behalf_of", PARAMETER_TEXT, false, 256}}},
    {"sealing.key", .handle = ask_store, .operation = STORE_SEALING_KEY},
    {"secret.set", .handle = ask_store, .operation = STORE_SECRET_SET, .parameters = {TEXT("name"), TEXT("environment"),
        {"sealed", PARAMETER_BYTES, true, 70000}}},
    {"secret.delete", .handle = ask_store, .operation = STORE_SECRET_DELETE, .parameters = {TEXT("name"), TEXT("environment")}},
    {"secret.list", .handle = ask_store, .operation = STORE_SECRET_LIST, .reads_much = true, .parameters = {{"environment", PARAMETER_TEXT, false, 1024}}},
    {"lease.list", .handle = ask_store, .operation = STORE_LEASE_LIST, .reads_much = true},
    {"rekey", .handle = rekey},
    {"log", .handle = ask_store, .operation = STORE_LOG, .reads_much = true, .parameters = {FILTER_PARAMETERS, {"after", PARAMETER_COUNT},
        {"limit", PARAMETER_COUNT}, {"backwards", PARAMETER_FLAG}, {"exports", PARAMETER_FLAG}, {"payloads", PARAMETER_FLAG}}},
    {"receipt", .handle = sign_and_ask_store, .operation = STORE_RECEIPT, .reads_much = true, .parameters = {TEXT("id"), {"bare", PARAMETER_FLAG}}},
    {"checkpoint.list", .handle = sign_and_ask_store, .operation = STORE_CHECKPOINT_LIST, .reads_much = true, .parameters = {{"after", PARAMETER_COUNT}}},
    {"prune", .handle = ask_store, .operation = STORE_PRUNE, .parameters = {{"id", PARAMETER_TEXT, false, 1024}, {"before", PARAMETER_COUNT},
        {"after", PARAMETER_COUNT}, {"dry_run", PARAMETER_FLAG}}},
    {"act", .handle = ask_store, .operation = STORE_ACT, .parameters = {TEXT("act"), {"image", PARAMETER_TEXT, false, 128},
        {"name", PARAMETER_TEXT, false, 1024}, {"with_keys", PARAMETER_FLAG}}},
    {"show", .handle = ask_store, .operation = STORE_SHOW, .reads_much = true, .parameters = {TEXT("id")}},
    {"reload", .handle = reload, .parameters = {{"expect", PARAMETER_TEXT, false, 64}}},
    {"policy.revert", .handle = revert, .parameters = {REVISION}},
    {"policy.list", .handle = ask_store, .operation = STORE_POLICY_LIST, .reads_much = true},
    {"policy.get", .handle = ask_store, .operation = STORE_POLICY_GET, .reads_much = true, .parameters = {REVISION}},
    {"policy.usage", .handle = ask_store, .operation = STORE_POLICY_USAGE},
    {"decision_range", .handle = ask_store, .operation = STORE_DECISION_RANGE, .parameters = {{"last", PARAMETER_COUNT}}},
    {"decisions", .handle = ask_store, .operation = STORE_DECISIONS, .reads_much = true, .parameters = {{"from", PARAMETER_COUNT}, {"to", PARAMETER_COUNT}}},
    {0},
};
// clang-format on
