/* Keeping the write-ahead log short, and free of what has been erased, without holding up the writer.
 *
 * A checkpoint copies the log into the database. The checkpointer's thread does the bulk of that beside the
 * writer, which then copies only what has come since. A scrub is a checkpoint that also truncates the log. It
 * needs every reader to be between two reads, so the store's own readers are held until it is done. */
#include "store/engine/threads.h"

#include "base/clock.h"

/* How much the log grows between checkpoints. Ordered writes mostly touch the same few pages, background ones
 * not. */
#define FRAMES_PER_CHECKPOINT 1000
#define BACKGROUND_FRAMES_PER_CHECKPOINT 500
#define MOST_FRAMES_FOR_WRITER 1500
/* Readers that never pause would keep the log from starting over. */
#define FRAMES_THAT_HOLD_READERS 16000
#define READER_PATIENCE_MS 2
#define RETRY_MS 250

static int on_commit(void *context, sqlite3 *connection, const char *name, int frames)
{
    (void)connection;
    (void)name;
    struct wal *wal = context;
    /* A log that was wholly copied starts over, unless somebody was reading it. */
    if (frames <= wal->frames)
        wal->copied = wal->frames_at_checkpoint = 0;
    wal->frames = frames;
    return SQLITE_OK;
}

/* The hook takes the place of SQLite's own checkpoints. */
void wal_begin(struct store *store)
{
    sqlite3_wal_hook(store->writer.database.connection, on_commit, &store->wal);
}

/* Returns whether it has copied all that the log held when it began. */
static bool checkpoint(struct database *database, int *copied)
{
    int frames = 0;
    return sqlite3_wal_checkpoint_v2(database->connection, "main", SQLITE_CHECKPOINT_PASSIVE, &frames,
                                     copied) == SQLITE_OK &&
           *copied == frames;
}

void *checkpointer_thread(void *context)
{
    struct store_thread *self = context;
    struct store *store = self->store;
    pthread_mutex_lock(&store->lock);
    while (store->writer.is_busy) {
        if (!self->is_busy) {
            pthread_cond_wait(&self->has_work, &store->lock);
            continue;
        }
        pthread_mutex_unlock(&store->lock);
        int copied = 0;
        bool is_whole = checkpoint(&self->database, &copied);
        pthread_mutex_lock(&store->lock);
        self->is_busy = false;
        store->wal.was_checkpoint_whole = is_whole;
        store->wal.checkpoint_copied = copied;
        store->wal.has_news = store->wal.has_checkpoint_ended = true;
        pthread_cond_signal(&store->writer.has_work);
    }
    pthread_mutex_unlock(&store->lock);
    return NULL;
}

static void ask_for_checkpoint(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    store->wal.frames_at_checkpoint = store->wal.frames;
    store->checkpointer.is_busy = true;
    pthread_cond_signal(&store->checkpointer.has_work);
    pthread_mutex_unlock(&store->lock);
}

/* The slowest first, so that a quick reader is not held while a slow one finishes. Returns whether all are
 * idle. */
static bool hold_readers(struct store *store, int64_t deadline_ms)
{
    bool is_idle = true;
    pthread_mutex_lock(&store->lock);
    for (size_t i = 0; i < READER_COUNT; i++) {
        struct store_thread *reader = &store->readers[i];
        reader->is_held = is_idle;
        while (is_idle && reader->is_busy && store_thread_wait_until(&store->writer, deadline_ms))
            continue;
        is_idle &= !reader->is_busy;
    }
    pthread_mutex_unlock(&store->lock);
    return is_idle;
}

static void release_readers(struct store *store, size_t first)
{
    pthread_mutex_lock(&store->lock);
    for (size_t i = first; i < READER_COUNT; i++) {
        store->readers[i].is_held = false;
        if (!TAILQ_EMPTY(&store->readers[i].tasks))
            pthread_cond_signal(&store->readers[i].has_work);
    }
    pthread_mutex_unlock(&store->lock);
}

static bool is_checkpointing(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    bool is_busy = store->checkpointer.is_busy || store->wal.has_checkpoint_ended;
    pthread_mutex_unlock(&store->lock);
    return is_busy;
}

/* Where it cannot be done now, the reader or the checkpointer that is in the way brings news when it has
 * finished. Another process's reader is tried again after a while. */
static void try_scrub(struct store *store, int64_t patience_ms, bool is_mostly_copied)
{
    struct wal *wal = &store->wal;
    wal->retry_ms = clock_steady_ms() + RETRY_MS;
    if (!is_checkpointing(store) && !is_mostly_copied && wal->frames - wal->copied > MOST_FRAMES_FOR_WRITER)
        ask_for_checkpoint(store);
    if (is_checkpointing(store)) {
        release_readers(store, READER_OF_LARGE);
        return;
    }
    if (!hold_readers(store, patience_ms ? clock_steady_ms() + patience_ms + 1 : 0))
        return;
    wal->needs_scrub = !database_scrub(&store->writer.database);
    if (!wal->needs_scrub)
        wal->frames = wal->copied = wal->frames_at_checkpoint = 0;
    release_readers(store, READER_OF_REPORTS);
}

void wal_after_commit(struct store *store, bool was_background)
{
    struct wal *wal = &store->wal;
    bool was_due = wal->needs_scrub,
         is_new = store->writer.database.has_erased || (!was_due && wal->frames > FRAMES_THAT_HOLD_READERS);
    store->writer.database.has_erased = false;
    wal->needs_scrub |= is_new;
    if (is_new)
        try_scrub(store, was_due ? 0 : READER_PATIENCE_MS, false);
    if (wal->frames - wal->frames_at_checkpoint >=
            (was_background ? BACKGROUND_FRAMES_PER_CHECKPOINT : FRAMES_PER_CHECKPOINT) &&
        !is_checkpointing(store))
        ask_for_checkpoint(store);
}

void wal_attend(struct store *store)
{
    struct wal *wal = &store->wal;
    pthread_mutex_lock(&store->lock);
    bool has_ended = wal->has_checkpoint_ended, is_whole = has_ended && wal->was_checkpoint_whole;
    if (has_ended && wal->checkpoint_copied > 0 && wal->checkpoint_copied <= wal->frames)
        wal->copied = wal->checkpoint_copied;
    wal->has_news = wal->has_checkpoint_ended = false;
    pthread_mutex_unlock(&store->lock);
    if (wal->needs_scrub && has_ended && !is_whole) {
        /* A reader is in the way. If it is one of ours, holding it makes it say when it has finished. */
        wal->retry_ms = clock_steady_ms() + RETRY_MS;
        if (hold_readers(store, 0))
            release_readers(store, READER_OF_REPORTS);
    } else if (wal->needs_scrub) {
        try_scrub(store, 0, is_whole);
    } else if (is_whole && wal->copied < wal->frames && checkpoint(&store->writer.database, &(int){0})) {
        wal->copied = wal->frames;
    }
}
