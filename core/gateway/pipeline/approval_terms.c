#include "gateway/pipeline/approval_terms.h"

#include "base/clock.h"
#include "gateway/pipeline/admission.h"
#include "gateway/tasks/workflows.h"

/* All that decides what the call does. The revision is not in it, so an unrelated reload changes nothing. */
static struct digest binding_of(const struct action *action)
{
    AUTO_WRITER bound = {0};
    write_map(&bound);
    caller_put(&action->caller, &bound);
    put_fields(&bound, &action->request.root, "capability", "args", NULL);
    put_fields(&bound, action->decision, "effect", "target", "job", "workspaces", "hosts", "leases",
               "deliveries", "change_digest", NULL);
    return crypto_hash(writer_finish(&bound));
}

int64_t asking_expiry(const struct action *action)
{
    return action->received_wall_ms +
           (int64_t)(value_number(field(action->decision, "expires"), 0) * SECOND_MS);
}

void asking_put_pending(const struct action *action, struct writer *admission)
{
    AUTO_WRITER call = {0};
    AUTO_WRITER subject = {0};
    write_map(&call);
    put_fields(&call, &action->request.root, "capability", "args", "key", "intent", "parent", NULL);
    put_int(&call, "asked_at", action->received_wall_ms / SECOND_MS);
    write_map(&subject);
    put_text(&subject, "session", action->caller.session);
    put_fields(&subject, &action->request.root, "capability", NULL);
    put_fields(&subject, action->decision, "target", NULL);
    struct digest subject_hash = crypto_hash(writer_finish(&subject)), binding = binding_of(action);

    put_map(admission, "pending");
    put_binary(admission, "call", writer_finish(&call));
    put_int(admission, "expires", asking_expiry(action));
    put_map(admission, "terms");
    put_map(admission, "caller");
    caller_put(&action->caller, admission);
    write_end(admission);
    put_binary(admission, "subject", digest_span(&subject_hash));
    put_binary(admission, "digest", digest_span(&binding));
    put_fields(admission, action->decision, "asks", NULL);
    put_text(admission, "change", action_change_id(action));
    put_text(admission, "code", action->ending.code);
    put_text(admission, "message", action->ending.message);
    write_end(admission);
    write_end(admission);
}

void asking_write_admission(const struct action *action, bool is_first_try, struct writer *admission)
{
    struct digest binding = binding_of(action);
    write_map(admission);
    put_text(admission, "id", action->id);
    caller_put(&action->caller, admission);
    if (is_first_try)
        put_value(admission, "standing", &action->standing.root);
    if (action->ending.status) {
        put_map(admission, "ending");
        put_text(admission, "status", action->ending.status);
        put_text(admission, "code", action->ending.code);
        put_text(admission, "message", action->ending.message);
        return;
    }
    workflow_put_admission(action, admission);
    put_binary(admission, "digest", digest_span(&binding));
    put_fields(admission, action->decision, "asks", "quotas", "labels", NULL);
    put_map(admission, "data");
    put_text(admission, "agent", action->caller.agent);
    put_fields(admission, &action->request.root, "capability", NULL);
    put_text(admission, "revision", action->revision);
    put_fields(admission, action->decision, "rules", NULL);
    records_put_walls(action, admission);
}
