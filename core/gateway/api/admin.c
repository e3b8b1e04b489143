#include "gateway/api/admin.h"

#include "base/memory.h"
#include "gateway/api/failed_logins.h"
#include "gateway/api/sessions.h"
#include "gateway/pipeline/pipeline.h"
#include "gateway/tasks/approvals.h"
#include "gateway/workers/policy.h"

#include <string.h>

struct halt {
    struct gateway *gateway;
    struct asker *asker;
    struct document request;
};

/* The store answers in order, so every action is either refused there or in the gateway's hands by now. */
static void on_halted(void *context, const value_t *output, const struct store_error *failure)
{
    struct halt *halt = context;
    const value_t *given = &halt->request.root;
    const char *name = field_text_or(given, "name", "");
    struct road_scope scope = {field_is(given, "kind", "agent") ? name : NULL,
                               field_is(given, "kind", "session") ? name : NULL,
                               field_is(given, "kind", "action") ? name : NULL};
    /* Even if the stop could not be recorded, what runs is killed. */
    if (scope.agent || scope.session || scope.action || field_is(given, "kind", "all"))
        road_cancel_some(halt->gateway, scope, "An administrator stopped this action.");
    sessions_heed(halt->gateway, output);
    approval_sweep_soon(halt->gateway);
    AUTO_FREE char *refusal =
        failure && failure->kind == STORE_ERROR_FULL
            ? string_format("what ran was killed, but the stop is not in force: %s", failure->message)
            : NULL;
    if (refusal)
        halt->asker->refuse(halt->asker, REFUSAL_UNAVAILABLE, refusal);
    else
        asker_relay(halt->asker, output, failure);
    document_free(&halt->request);
    free(halt);
}

void oversight_halt(struct gateway *gateway, const value_t *request, struct asker *asker)
{
    struct halt *halt = memory_new(sizeof *halt);
    AUTO_WRITER input = {0};
    *halt = (struct halt){gateway, asker};
    document_copy(&halt->request, request);
    write_value(&input, request);
    store_submit(gateway->store, STORE_STOP, &input, on_halted, halt);
}

struct hearing {
    struct gateway *gateway;
    const char *peer;
    struct asker *asker;
};

static void on_answered(void *context, const value_t *output, const struct store_error *failure)
{
    struct hearing *hearing = context;
    if (field(output, "state"))
        approval_sweep_soon(hearing->gateway);
    if (failure && failure->kind == STORE_ERROR_UNKNOWN_PERSON)
        logins_note_failure(hearing->gateway, "approval", hearing->peer);
    asker_relay(hearing->asker, output, failure);
    free(hearing);
}

void oversight_as_approver(struct gateway *gateway, enum store_operation operation, const value_t *request,
                           const char *peer, struct asker *asker)
{
    struct hearing *hearing = memory_new(sizeof *hearing);
    AUTO_WRITER input = {0};
    AUTO_TALLY tally;
    *hearing = (struct hearing){gateway, peer, asker};
    write_map(&input);
    put_fields(&input, request, "token", "token_hash", "id", "after", "decision", "for", NULL);
    /* It reaches the agent. */
    screen_tally_begin(&tally, gateway->revision->screen);
    write_text(&input, "reason");
    field(request, "reason") ? (void)screen_value(&tally, field(request, "reason"), &input)
                             : write_nil(&input);
    store_submit(gateway->store, operation, &input, on_answered, hearing);
}
