/* The journals of applies, by which a crash leaves the old tree or the new.
 *
 * A journal is a file in the state directory, named after its action, that holds the workspace's path and the
 * change. While its name ends in ".undo", a recovery undoes the transaction; at other times it only removes
 * the staging directory. A living apply holds two locks: that of its workspace, and that of its journal. So a
 * journal that nobody has locked is abandoned, and whoever takes the workspace's lock may settle it. */
#pragma once

#include "host.h"
#include "workspace/transaction.h"

/* Waits, for a bounded time, unless `interrupter` becomes readable. Closing `root` releases the lock. */
int journal_lock_workspace(int root, int interrupter, struct error *error);

struct journal_entry {
    const char *action;
    /* The workspace's real path. */
    const char *path;
    struct span change;
    bool is_reversed;
};

/* `journals` is their open directory. Returns the descriptor that holds the journal's lock. */
int journal_create(int journals, const struct journal_entry *entry, const struct transaction *transaction,
                   struct error *error);
int journal_set_undo(int journals, const char *action, bool undoes, struct error *error);
/* Undoes the transaction if the journal says so, and removes the staging directory and the journal. */
int journal_settle(int journals, const char *action, struct transaction *transaction, struct error *error);

/* Call it before the first keeper starts. The journals that exist by then are abandoned even while they are
 * locked, since a killed keeper that waits for its disk keeps its locks. */
void journal_note_inherited(const struct host *host);
/* For an apply, which has the lock of `root`: settles what earlier ones have left in its workspace. */
int journal_recover_locked(int journals, const char *path, int root, struct error *error);
/* For any job: settles the abandoned journals of the workspaces that overlap `path`, or waits while another
 * process does. It fails if one of those trees stays half changed. */
int journal_recover_overlapping(const struct host *host, const char *path, int interrupter,
                                struct error *error);
/* Settles every abandoned journal, each in a process of its own, so that none waits for another. */
void journal_recover_all(const struct host *host);
