#include "gateway/entrances.h"

#include "base/memory.h"
#include "gateway/action.h"
#include "gateway/road.h"

#include <stdio.h>
#include <string.h>

struct rollback {
    struct gateway *gateway;
    struct asker *asker;
    struct caller caller;
    struct writer request;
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
static void write_verdict(const value_t *applied, struct writer *verdict)
{
    const value_t *workspace = value_key_at(field(applied, "workspaces"), 0);
    write_map(verdict);
    put_text(verdict, "decision", "allow");
    put_text(verdict, "effect", "execute");
    put_value(verdict, "target", workspace);
    put_fields(verdict, applied, "workspaces", "change_digest", NULL);
    put_map(verdict, "job");
    put_text(verdict, "kind", "apply");
    put_bool(verdict, "reversed", true);
    put_value(verdict, "apply", field(applied, "change"));
    put_value(verdict, "workspace", workspace);
    put_fields(verdict, field(applied, "job"), "limits", NULL);
}

static void on_applied_found(void *context, const value_t *applied, const char *failure)
{
    struct rollback *rollback = context;
    AUTO_WRITER verdict = {0};
    AUTO_DOCUMENT request = {0};
    AUTO_MESSAGE reply = {MESSAGE_REPLY};
    if (failure) {
        asker_relay(rollback->asker, NULL, failure);
    } else {
        snprintf(rollback->caller.environment, NAME_SIZE, "%s", field_text_or(applied, "environment", ""));
        writer_decode(&rollback->request, &request);
        struct action *action =
            action_new(rollback->gateway, &rollback->caller, &request.root, rollback->asker);
        action->origin = ORIGIN_ROLLBACK;
        /* The action takes the document over, so the body must not be its root. */
        write_array(&verdict);
        write_verdict(applied, &verdict);
        writer_decode(&verdict, &reply.document);
        reply.body = value_at(&reply.document.root, 0);
        road_take_verdict(action, rollback->gateway->revision, &reply);
    }
    writer_free(&rollback->request);
    free(rollback);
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
    store_submit(gateway->store, "applied", &input, on_applied_found, rollback);
}
