#include "store/store.h"

#include "base/memory.h"
#include "rpc/loop.h"
#include "store/engine/task.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#define MAX_BATCH 256

struct store {
    struct database database;
    pthread_t thread;
    int wake_loop;
    struct event *woken;
    /* The lock covers what follows. */
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct task_list submitted;
    struct task_list finished;
    bool closing;
};

/* Returns false only when the store is closing. */
static bool take_batch(struct store *store, struct task_list *batch)
{
    struct task *task;
    pthread_mutex_lock(&store->lock);
    while (TAILQ_EMPTY(&store->submitted) && !store->closing)
        pthread_cond_wait(&store->has_work, &store->lock);
    for (size_t count = 0; count < MAX_BATCH && (task = TAILQ_FIRST(&store->submitted)); count++) {
        bool is_alone = task->schedule == SCHEDULE_BACKGROUND_WRITE;
        if (is_alone && count > 0)
            break;
        TAILQ_REMOVE(&store->submitted, task, link);
        TAILQ_INSERT_TAIL(batch, task, link);
        if (is_alone)
            break;
    }
    pthread_mutex_unlock(&store->lock);
    return !TAILQ_EMPTY(batch);
}

static void *work(void *context)
{
    struct store *store = context;
    struct task_list batch = TAILQ_HEAD_INITIALIZER(batch);
    while (take_batch(store, &batch)) {
        tasks_run(&store->database, &batch);
        if (store->database.has_erased)
            database_scrub(&store->database);
        pthread_mutex_lock(&store->lock);
        for (struct task *task; (task = TAILQ_FIRST(&batch));) {
            struct task_list *next = task->continues ? &store->submitted : &store->finished;
            TAILQ_REMOVE(&batch, task, link);
            TAILQ_INSERT_TAIL(next, task, link);
        }
        pthread_mutex_unlock(&store->lock);
        eventfd_write(store->wake_loop, 1);
    }
    return NULL;
}

static void on_woken(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct store *store = context;
    struct task_list finished = TAILQ_HEAD_INITIALIZER(finished);
    eventfd_read(fd, &(eventfd_t){0});
    pthread_mutex_lock(&store->lock);
    TAILQ_CONCAT(&finished, &store->finished, link);
    pthread_mutex_unlock(&store->lock);
    for (struct task *task = TAILQ_FIRST(&finished), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        task->kind->call_back(task, task->error);
        task_free(task);
    }
}

static int start(struct store *store, struct event_base *loop, const char *folder, struct error *error)
{
    if (database_open(&store->database, folder, DATABASE_WRITE, error) < 0)
        return -1;
    TAILQ_INIT(&store->submitted);
    TAILQ_INIT(&store->finished);
    pthread_mutex_init(&store->lock, NULL);
    pthread_cond_init(&store->has_work, NULL);
    store->wake_loop = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (store->wake_loop < 0 || (errno = pthread_create(&store->thread, NULL, work, store)) != 0)
        return error_errno(error, "start the store's thread");
    store->woken = loop_event(loop, store->wake_loop, EV_READ | EV_PERSIST, on_woken, store);
    event_add(store->woken, NULL);
    return 0;
}

struct store *store_open(struct event_base *loop, const char *folder, struct error *error)
{
    struct store *store = memory_new(sizeof *store);
    if (start(store, loop, folder, error) == 0)
        return store;
    database_close(&store->database);
    free(store);
    return NULL;
}

void store_close(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    store->closing = true;
    pthread_cond_signal(&store->has_work);
    pthread_mutex_unlock(&store->lock);
    pthread_join(store->thread, NULL);
    event_free(store->woken);
    fd_close(&store->wake_loop);
    database_close(&store->database);
    free(store);
}

void store_enqueue(struct store *store, struct task *task)
{
    pthread_mutex_lock(&store->lock);
    TAILQ_INSERT_TAIL(&store->submitted, task, link);
    pthread_mutex_unlock(&store->lock);
    pthread_cond_signal(&store->has_work);
}
