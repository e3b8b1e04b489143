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

void asking_put_pending(struct action *action)
{
    struct writer *call = &action->encoded.call, *admission = &action->encoded.terms;
    AUTO_WRITER subject = {0};
    write_map(call);
    put_fields(call, &action->request.root, "capability", "args", "key", "intent", "parent", NULL);
    put_int(call, "asked_at", action->received_wall_ms / SECOND_MS);
    write_map(&subject);
    put_text(&subject, "session", action->caller.session);
    put_fields(&subject, &action->request.root, "capability", NULL);
    put_fields(&subject, action->decision, "target", NULL);
    struct digest subject_hash = crypto_hash(writer_finish(&subject)), binding = binding_of(action);

    action->admission.pending.call = writer_finish(call);
    action->admission.pending.expires_ms = asking_expiry(action);
    write_map(admission);
    put_map(admission, "caller");
    caller_put(&action->caller, admission);
    write_end(admission);
    put_binary(admission, "subject", digest_span(&subject_hash));
    put_binary(admission, "digest", digest_span(&binding));
    put_fields(admission, action->decision, "asks", NULL);
    put_text(admission, "change", action_change_id(action));
    put_text(admission, "code", action->ending.code);
    put_text(admission, "message", action->ending.message);
    action->admission.pending.terms = writer_finish(admission);
}

void asking_write_admission(struct action *action, bool is_first_try)
{
    struct admission *admission = &action->admission;
    struct writer *record = &action->encoded.record;
    records_begin_admission(action);
    admission->ignores_session_state = !is_first_try;
    if (action->ending.status) {
        admission->approved.status = action_status_parse(action->ending.status);
        admission->approved.code = action->ending.code;
        admission->approved.message = action->ending.message;
        return;
    }
    admission->approved.digest = binding_of(action);
    admission->approved.asks = field(action->decision, "asks");
    admission->quotas = field(action->decision, "quotas");
    admission->labels = field(action->decision, "labels");
    write_map(record);
    put_text(record, "agent", action->caller.agent);
    put_fields(record, &action->request.root, "capability", NULL);
    put_text(record, "revision", action->revision);
    put_fields(record, action->decision, "rules", NULL);
    records_put_walls(action, record);
    admission->record = writer_finish(record);
}
