#include "workspace/apply.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/reader.h"
#include "identity.h"
#include "root.h"
#include "workspace/exclude.h"
#include "workspace/transaction.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#define UNDO ".undo"
#define LOCK_PATIENCE_MS (30 * SECOND_MS)
#define LOCK_POLL_MS 10
#define MAX_JOURNAL_SIZE (2 * CHANGE_MAX_SIZE)

static int lock(int root, int interrupter, struct error *error)
{
    for (int64_t deadline = clock_steady_ms() + LOCK_PATIENCE_MS; flock(root, LOCK_EX | LOCK_NB) < 0;) {
        if (errno != EWOULDBLOCK)
            return error_errno(error, "lock the workspace");
        if (poll(&(struct pollfd){interrupter, POLLIN, 0}, 1, LOCK_POLL_MS) > 0 ||
            clock_steady_ms() > deadline)
            return error_set(error, "something else keeps the workspace locked");
    }
    return 0;
}

static int set_undo(int journals, const char *id, bool undoes, struct error *error)
{
    AUTO_FREE char *marked = string_format("%s" UNDO, id);
    if (renameat(journals, undoes ? id : marked, journals, undoes ? marked : id) < 0 || fsync(journals) < 0)
        return error_errno(error, "write the journal");
    return 0;
}

/* The journal has the old contents too. What this displaces is of no worth, so after a crash it simply starts
 * over. */
static int repair(struct transaction *broken, struct error *error)
{
    AUTO_CHANGE missing = {0};
    AUTO_FREE char *stage = string_format("%s-repair", broken->stage);
    struct transaction transaction = {&missing, broken->root, stage, broken->owner, broken->group, true};
    if (transaction_clean(&transaction, error) < 0 || transaction_plan_repair(broken, &missing, error) < 0 ||
        transaction_stage(&transaction, error) < 0 || transaction_commit(&transaction, error) < 0)
        return -1;
    return transaction_clean(&transaction, error);
}

static int settle(int journals, const char *id, struct transaction *transaction, struct error *error)
{
    AUTO_FREE char *marked = string_format("%s" UNDO, id);
    bool has_stage = faccessat(transaction->root, transaction->stage, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    if (faccessat(journals, marked, F_OK, 0) == 0 &&
        ((has_stage ? transaction_undo : repair)(transaction, error) < 0 ||
         set_undo(journals, id, false, error) < 0))
        return -1;
    if (transaction_clean(transaction, error) < 0)
        return -1;
    unlinkat(journals, id, 0);
    return 0;
}

/* Returns 0 for one that is gone, is being written, or never was whole. Nothing has been staged for those. */
static int read_journal(int journals, const char *name, struct document *journal, struct error *error)
{
    AUTO_BUFFER bytes = {0};
    AUTO_CLOSE int folder = openat(journals, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool nobody_writes = flock(folder, LOCK_EX | LOCK_NB) == 0;
    if (file_read(journals, name, MAX_JOURNAL_SIZE, &bytes, error) < 0)
        return errno == ENOENT ? 0 : -1;
    if (document_decode(journal, buffer_span(&bytes), error) == 0)
        return 1;
    if (span_ends_with(span_of(name), UNDO))
        return -1;
    if (nobody_writes)
        unlinkat(journals, name, 0);
    return 0;
}

/* With `locked`, the path of the workspace whose lock the caller holds, it settles only that one's. */
static int recover(int journals, const char *name, const char *locked, struct error *error)
{
    AUTO_DOCUMENT journal = {0};
    AUTO_CHANGE change = {0};
    struct span rest = span_of(name);
    AUTO_FREE char *id = span_copy(reader_until(&rest, "."));
    AUTO_FREE char *stage = string_format(EXCLUDE_STAGE "%s", id);
    int is_whole = read_journal(journals, name, &journal, error);
    if (is_whole <= 0)
        return is_whole;
    const char *path = field_text_or(&journal.root, "path", "");
    if (locked && strcmp(path, locked) != 0)
        return 0;
    AUTO_CLOSE int root = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (root < 0)
        return error_errno(error, "open %s", path);
    if ((!locked && lock(root, -1, error) < 0) ||
        change_decode(&change, field_bytes(&journal.root, "change"), field_true(&journal.root, "reversed"),
                      error) < 0)
        return -1;
    return settle(journals, id,
                  &(struct transaction){&change, root, stage, (uid_t)field_int(&journal.root, "owner", -1),
                                        (gid_t)field_int(&journal.root, "group", -1), true},
                  error);
}

static int recover_all(int journals, const char *locked, struct error *error)
{
    AUTO_LISTING *listing = folder_list(journals);
    int result = 0;
    for (struct dirent *entry; listing && (entry = folder_next(listing));) {
        if (recover(journals, entry->d_name, locked, error) == 0)
            continue;
        result = error_wrap(error, "the interrupted apply %.24s is not undone yet", entry->d_name);
        log_line("warning: %s", error->text);
    }
    return result;
}

pid_t apply_start_recovery(const struct host *host)
{
    struct error error;
    AUTO_CLOSE int journals = open(host->journals, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_LISTING *listing = journals < 0 ? NULL : folder_list(journals);
    pid_t process = listing && folder_next(listing) ? fork() : -1;
    if (process != 0)
        return process > 0 ? process : 0;
    /* It then has the same power over the files as the keeper had. */
    identity_enter_keeper(host, &error);
    close_range(STDERR_FILENO + 1, ~0U, 0);
    _exit(recover_all(open(host->journals, O_RDONLY | O_DIRECTORY | O_CLOEXEC), NULL, &error) < 0);
}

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

static int write_journal(int journals, const char *id, const char *path, const value_t *envelope,
                         struct span encoded, const struct transaction *transaction, struct error *error)
{
    AUTO_WRITER journal = {0};
    write_map(&journal);
    put_text(&journal, "path", path);
    put_int(&journal, "owner", transaction->owner);
    put_int(&journal, "group", transaction->group);
    put_fields(&journal, field(envelope, "job"), "reversed", NULL);
    put_binary(&journal, "change", encoded);
    AUTO_CLOSE int folder = openat(journals, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int file =
        flock(folder, LOCK_SH) < 0 ? -1 : openat(journals, id, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || file_write_all(file, writer_finish(&journal)) < 0 || fsync(file) < 0 ||
        fsync(journals) < 0)
        return error_errno(error, "write the journal");
    return 0;
}

static int transact(int journals, const char *path, const value_t *envelope, struct span encoded,
                    struct transaction *transaction, struct error *error)
{
    const char *id = field_text_or(envelope, "action", "");
    struct error later;
    if (recover_all(journals, path, error) < 0 || transaction_check(transaction, error) < 0)
        return -1;
    bool is_applied =
        write_journal(journals, id, path, envelope, encoded, transaction, error) == 0 &&
        transaction_stage(transaction, error) == 0 && set_undo(journals, id, true, error) == 0 &&
        transaction_commit(transaction, error) == 0 && set_undo(journals, id, false, error) == 0;
    if (settle(journals, id, transaction, &later) == 0)
        return is_applied ? 0 : -1;
    log_line("warning: the apply %s has left files behind, which the next start settles: %s", id, later.text);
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
        refuse_excluded(&change, &workspace.excluded.root, is_conflict, error) < 0)
        return -1;
    AUTO_CLOSE int journals = open(host->journals, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int root = open(workspace.path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (journals < 0 || root < 0 || fstat(root, &status) < 0)
        return error_errno(error, "open the workspace");
    AUTO_FREE char *stage = string_format(EXCLUDE_STAGE "%s", field_text_or(envelope, "action", ""));
    struct transaction transaction = {&change,
                                      root,
                                      stage,
                                      host->privileged ? status.st_uid : (uid_t)-1,
                                      host->privileged ? status.st_gid : (gid_t)-1,
                                      true};
    int result = lock(root, interrupter, error) < 0
                     ? -1
                     : transact(journals, workspace.path, envelope, encoded, &transaction, error);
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
