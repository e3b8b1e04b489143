#include "gateway/api/rollback.h"

#include "base/memory.h"
#include "gateway/action.h"
#include "gateway/pipeline/pipeline.h"

#include <stdio.h>
#include <string.h>

struct rollback {
    struct gateway *gateway;
    struct asker *asker;
    struct caller caller;
    struct writer request;
    struct document applied;
};

void entrances_resume(struct gateway *gateway, const value_t *approved)
{
    AUTO_DOCUMENT terms = {0};
    AUTO_DOCUMENT call = {0};
    struct error ignored;
    struct action *action;
    TAILQ_FOREACH (action, &gateway->actions, link) {
        if (field_is(approved, "id", action->id))
            return;
    }
    /* What is damaged has another digest, and ends as stale. */
    document_decode(&terms, field_bytes(approved, "terms"), &ignored);
    document_decode(&call, field_bytes(approved, "call"), &ignored);
    struct caller caller = caller_of(field(&terms.root, "caller"));
    action = action_new(gateway, &caller, &call.root, NULL);
    snprintf(action->id, sizeof action->id, "%s", field_text_or(approved, "id", ""));
    action->origin = ORIGIN_APPROVAL;
    document_copy(&action->approvals, field(approved, "asks"));
    road_enter(action);
}

/* The recorded job was screened, so what names the change and its workspace comes from beside it. */
static void write_verdict(const value_t *applied, const value_t *hiding, struct writer *verdict)
{
    const value_t *workspace = value_key_at(field(applied, "workspaces"), 0);
    write_map(verdict);
    put_text(verdict, "decision", "allow");
    put_text(verdict, "effect", "execute");
    put_value(verdict, "target", workspace);
    put_fields(verdict, applied, "change_digest", NULL);
    /* The folder is the one that was written to, and what is hidden in it is what the policy says now. */
    const value_t *recorded = value_at(field(applied, "workspaces"), 0);
    put_map(verdict, "workspaces");
    put_map(verdict, value_bytes(workspace).data);
    put_fields(verdict, recorded, "path", NULL);
    put_fields(verdict, field(hiding, "hide") ? hiding : recorded, "hide", "protected", NULL);
    write_end(verdict);
    write_end(verdict);
    put_map(verdict, "job");
    put_text(verdict, "kind", "apply");
    put_bool(verdict, "reversed", true);
    put_value(verdict, "apply", field(applied, "change"));
    put_value(verdict, "workspace", workspace);
    put_fields(verdict, field(applied, "job"), "limits", NULL);
}

static void rollback_free(struct rollback *rollback)
{
    writer_free(&rollback->request);
    document_free(&rollback->applied);
    free(rollback);
}

static void on_hiding(void *context, struct revision *revision, struct message *hiding)
{
    struct rollback *rollback = context;
    AUTO_WRITER verdict = {0};
    AUTO_DOCUMENT request = {0};
    AUTO_MESSAGE reply = {MESSAGE_REPLY};
    writer_decode(&rollback->request, &request);
    struct action *action = action_new(rollback->gateway, &rollback->caller, &request.root, rollback->asker);
    action->origin = ORIGIN_ROLLBACK;
    /* The action takes the document over, so the body must not be its root. */
    write_array(&verdict);
    write_verdict(&rollback->applied.root, hiding->body, &verdict);
    writer_decode(&verdict, &reply.document);
    reply.body = value_at(&reply.document.root, 0);
    road_take_verdict(action, revision, hiding->kind == MESSAGE_REPLY ? &reply : hiding);
    rollback_free(rollback);
}

static void on_applied_found(void *context, const value_t *applied, const struct store_error *failure)
{
    struct rollback *rollback = context;
    AUTO_WRITER name = {0};
    if (failure) {
        asker_relay(rollback->asker, NULL, failure);
        rollback_free(rollback);
        return;
    }
    snprintf(rollback->caller.environment, NAME_SIZE, "%s", field_text_or(applied, "environment", ""));
    document_copy(&rollback->applied, applied);
    write_value(&name, value_key_at(field(applied, "workspaces"), 0));
    revision_ask_in_turn(rollback->gateway, rollback->caller.agent, "hiding", &name, on_hiding, rollback);
}

void entrances_roll_back(struct gateway *gateway, const char *actor, const char *id, struct asker *asker)
{
    struct rollback *rollback = memory_new(sizeof *rollback);
    AUTO_WRITER input = {0};
    *rollback = (struct rollback){gateway, asker, {.team = "-", .session = "-"}};
    snprintf(rollback->caller.agent, NAME_SIZE, "%s", actor);
    write_map(&rollback->request);
    put_text(&rollback->request, "capability", "rollback");
    put_map(&rollback->request, "args");
    put_text(&rollback->request, "action", id);
    write_map(&input);
    put_text(&input, "id", id);
    store_submit(gateway->store, STORE_APPLIED, &input, on_applied_found, rollback);
}

void entrances_list_tools(struct gateway *gateway, const char *actor, const value_t *request,
                          struct asker *asker)
{
    struct caller caller = {.team = "-", .session = "-"};
    AUTO_WRITER written = {0};
    AUTO_DOCUMENT call = {0};
    snprintf(caller.agent, NAME_SIZE, "%s", actor);
    snprintf(caller.environment, NAME_SIZE, "%s", field_text_or(request, "environment", ""));
    write_map(&written);
    put_value(&written, "capability", field(request, "server"));
    put_bool(&written, "is_pin", true);
    writer_decode(&written, &call);
    struct action *action = action_new(gateway, &caller, &call.root, asker);
    action->origin = ORIGIN_PIN;
    road_enter(action);
}
