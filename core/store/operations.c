#include "store/operations.h"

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
    {"agent.add", operation_agent_add, true},
    {"agent.rotate", operation_agent_rotate, true},
    {"agent.revoke", operation_agent_revoke, true},
    {"agent.list", operation_agent_list, false},
    {"authenticate", operation_authenticate, false},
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
    if (!database->failed)
        return 0;
    *error = database->error;
    sqlite3_exec(database->connection, "ROLLBACK", NULL, NULL, NULL);
    return -1;
}
