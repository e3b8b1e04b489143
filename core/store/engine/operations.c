#include "store/engine/operations.h"

#include "base/memory.h"

static const struct operation operations[] = {
    {"begin", operation_begin, true},
    {"note", operation_note, true},
    {"admit", operation_admit, true},
    {"store_parts", operation_store_parts, true},
    {"finish", operation_finish, true},
    {"abandon", operation_abandon, true},
    {"put_policy", operation_put_policy, true},
    {"policy.list", operation_policy_list, false},
    {"policy.get", operation_policy_get, false},
    {"policy.usage", operation_policy_usage, false},
    {"decision_range", operation_decision_range, false},
    {"decisions", operation_decisions, false},
    {"action", operation_action, false},
    {"artifact", operation_artifact, false},
    {"log", operation_log, false},
    {"show", operation_show, false},
    {"history", operation_history, false},
    {"receipt", operation_receipt, false},
    {"checkpoint.draft", operation_checkpoint_draft, false},
    {"checkpoint.put", operation_checkpoint_put, true},
    {"checkpoint.list", operation_checkpoint_list, false},
    {"prune", operation_prune, true},
    {"upkeep", operation_upkeep, true},
    {"condition", operation_condition, false},
    {"tally", operation_tally, true},
    {"counts", operation_counts, false},
    {"shipment.take", operation_shipment_take, false},
    {"shipment.settle", operation_shipment_settle, true},
    {"act", operation_act, true},
    {"restore", operation_restore, true},
    {"person", operation_person, false},
    {"stop.list", operation_stop_list, false},
    {"agent.add", operation_agent_add, true},
    {"agent.rotate", operation_agent_rotate, true},
    {"agent.revoke", operation_agent_revoke, true},
    {"agent.list", operation_agent_list, false},
    {"authenticate", operation_authenticate, false},
    {"sealing.key", operation_sealing_key, false},
    {"sealing.use", operation_sealing_use, true},
    {"sealing.stale", operation_sealing_stale, false},
    {"sealing.replace", operation_sealing_replace, true},
    {"secret.set", operation_secret_set, true},
    {"secret.delete", operation_secret_delete, true},
    {"secret.list", operation_secret_list, false},
    {"secrets.sealed", operation_secrets_sealed, false},
    {"lease.put", operation_lease_put, true},
    {"leases.due", operation_leases_due, false},
    {"lease.settle", operation_lease_settle, true},
    {"lease.list", operation_lease_list, false},
    {"user.add", operation_user_add, true},
    {"user.rotate", operation_user_rotate, true},
    {"user.revoke", operation_user_revoke, true},
    {"user.list", operation_user_list, false},
    {"approvals.sweep", operation_approvals_sweep, true},
    {"approval.admit", operation_approval_admit, true},
    {"approval.withdraw", operation_approval_withdraw, true},
    {"approvals.list", operation_approvals_list, false},
    {"approval.vote", operation_approval_vote, true},
    {"remembered.list", operation_remembered_list, false},
    {"remembered.forget", operation_remembered_forget, true},
    {"notices.put", operation_notices_put, true},
    {"notices.take", operation_notices_take, true},
    {"notice.settle", operation_notice_settle, true},
    {"halt", operation_halt, true},
    {"resume", operation_resume, true},
    {"references", operation_references, false},
    {"change", operation_change, false},
    {"applied", operation_applied, false},
    {"session.open", operation_session_open, true},
    {"session.close", operation_session_close, true},
    {"session.list", operation_session_list, false},
    {"standing", operation_standing, false},
    {"expire", operation_expire, true},
    {"memory", operation_memory, true},
    {"workflow.list", operation_workflow_list, false},
    {"workflow.get", operation_workflow_get, false},
    {"workflow.end", operation_workflow_end, true},
    {"alerts.count", operation_alerts_count, true},
};

const struct operation *operation_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        if (strcmp(operations[i].name, name) == 0)
            return &operations[i];
    }
    abort(); /* Every name is a literal of the program's own. */
}

int transaction_run(struct database *database, const struct transaction_step *steps, size_t count,
                    struct error *error)
{
    bool writes = false;
    for (size_t i = 0; i < count; i++)
        writes |= steps[i].operation->writes;
    database->failed = false;
    database_run(database, writes ? "BEGIN IMMEDIATE" : "BEGIN", "");
    for (size_t i = 0; i < count && !database->failed; i++) {
        writer_free(steps[i].output);
        write_map(steps[i].output);
        steps[i].operation->run(database, steps[i].input, steps[i].output);
    }
    database_run(database, "COMMIT", "");
    if (!database->failed && database->has_erased)
        database_scrub(database);
    if (!database->failed)
        return 0;
    *error = database->error;
    sqlite3_exec(database->connection, "ROLLBACK", NULL, NULL, NULL);
    return -1;
}

int transaction_run_one(struct database *database, const char *name, struct writer *input,
                        struct document *result, struct error *error)
{
    AUTO_DOCUMENT decoded = {0};
    AUTO_WRITER output = {0};
    writer_decode(input, &decoded);
    if (transaction_run(database, &(struct transaction_step){operation_find(name), &decoded.root, &output}, 1,
                        error) < 0)
        return -1;
    if (result)
        writer_decode(&output, result);
    return 0;
}
