#include "workspace/apply.h"

#include "base/log.h"
#include "base/memory.h"
#include "root.h"
#include "workspace/exclude.h"
#include "workspace/journal.h"

#include <fcntl.h>
#include <sys/stat.h>

static int refuse_excluded(const struct change *change, const value_t *hidden, bool *is_conflict,
                           struct error *error)
{
    for (size_t i = 0; i < change->count; i++) {
        *is_conflict = exclude_covers(hidden, change->entries[i].path);
        if (*is_conflict)
            return error_set(error, "%s: it is hidden now", change->entries[i].path);
    }
    return 0;
}

static int transact(int journals, const struct journal_entry *entry, struct transaction *transaction,
                    struct error *error)
{
    const char *id = entry->action;
    struct error later;
    if (journal_recover_locked(journals, entry->path, transaction->root, error) < 0 ||
        transaction_check(transaction, error) < 0)
        return -1;
    AUTO_CLOSE int journal = journal_create(journals, entry, transaction, error);
    bool is_applied = journal >= 0 && transaction_stage(transaction, error) == 0 &&
                      journal_set_undo(journals, id, true, error) == 0 &&
                      transaction_commit(transaction, error) == 0 &&
                      journal_set_undo(journals, id, false, error) == 0;
    if (journal_settle(journals, id, transaction, &later) == 0)
        return is_applied ? 0 : -1;
    log_line("warning: the apply %s has left files behind, which the next job there settles: %s", id,
             later.text);
    transaction->is_conflict = false;
    return is_applied ? 0
                      : error_wrap(error, "a part of it is not undone yet (%.300s), after this", later.text);
}

int apply_to_host(const struct host *host, const value_t *envelope, struct span encoded, int interrupter,
                  bool *is_conflict, struct error *error)
{
    const value_t *job = field(envelope, "job");
    struct mounted_workspace workspace = {0};
    struct stat status;
    AUTO_CHANGE change = {0};
    if (workspace_examine(host, envelope, &workspace, error) < 0 ||
        change_decode(&change, encoded, field_true(job, "reversed"), error) < 0 ||
        refuse_excluded(&change, &workspace.excluded.root, is_conflict, error) < 0 ||
        journal_recover_overlapping(host, workspace.path, interrupter, error) < 0)
        return -1;
    AUTO_CLOSE int journals = open(host->journals, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int root = open(workspace.path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (journals < 0 || root < 0 || fstat(root, &status) < 0)
        return error_errno(error, "open the workspace");
    struct journal_entry entry = {field_text_or(envelope, "action", ""), workspace.path, encoded,
                                  field_true(job, "reversed")};
    AUTO_FREE char *stage = string_format(EXCLUDE_STAGE "%s", entry.action);
    struct transaction transaction = {&change,
                                      root,
                                      stage,
                                      host->privileged ? status.st_uid : (uid_t)-1,
                                      host->privileged ? status.st_gid : (gid_t)-1,
                                      true};
    int result = journal_lock_workspace(root, interrupter, error) < 0
                     ? -1
                     : transact(journals, &entry, &transaction, error);
    *is_conflict = transaction.is_conflict;
    return result;
}

int apply_to_sandbox(const struct host *host, const struct mounted_workspace *workspace, struct span change,
                     bool *is_conflict, struct error *error)
{
    AUTO_CHANGE base = {0};
    AUTO_CLOSE int root = open(ROOT JOB_WORKSPACE, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct transaction transaction = {&base, root, EXCLUDE_STAGE "base", host->job_id, host->job_id};
    if (change_decode(&base, change, false, error) < 0 ||
        refuse_excluded(&base, &workspace->excluded.root, is_conflict, error) < 0)
        return -1;
    bool is_applied =
        transaction_check(&transaction, error) == 0 && transaction_stage(&transaction, error) == 0 &&
        transaction_commit(&transaction, error) == 0 && transaction_clean(&transaction, error) == 0;
    *is_conflict = transaction.is_conflict;
    return is_applied ? 0 : -1;
}
