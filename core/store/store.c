#include "store/store.h"

#include "base/memory.h"
#include "rpc/loop.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#define MAX_BATCH 256

struct task {
    TAILQ_ENTRY(task) link;
    const struct operation *operation;
    struct writer input;
    struct writer output;
    char *failure;
    store_done_fn *done;
    void *context;
};

TAILQ_HEAD(task_list, task);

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

static void run_batch(struct database *database, struct task **tasks, size_t count)
{
    struct document inputs[MAX_BATCH];
    struct transaction_step steps[MAX_BATCH];
    struct error error;
    for (size_t i = 0; i < count; i++) {
        writer_decode(&tasks[i]->input, &inputs[i]);
        writer_free(&tasks[i]->input);
        steps[i] = (struct transaction_step){tasks[i]->operation, &inputs[i].root, &tasks[i]->output};
    }
    /* One operation's failure must not be its neighbours', so after one each runs alone. */
    bool committed = count > 1 && transaction_run(database, steps, count, &error) == 0;
    for (size_t i = 0; i < count; i++) {
        if (!committed && transaction_run(database, &steps[i], 1, &error) < 0)
            tasks[i]->failure = string_copy(error.text);
        document_free(&inputs[i]);
    }
}

/* Returns 0 only when the store is closing. */
static size_t take_batch(struct store *store, struct task **tasks)
{
    size_t count = 0;
    pthread_mutex_lock(&store->lock);
    while (TAILQ_EMPTY(&store->submitted) && !store->closing)
        pthread_cond_wait(&store->has_work, &store->lock);
    for (; count < MAX_BATCH && (tasks[count] = TAILQ_FIRST(&store->submitted)); count++)
        TAILQ_REMOVE(&store->submitted, tasks[count], link);
    pthread_mutex_unlock(&store->lock);
    return count;
}

static void *work(void *context)
{
    struct store *store = context;
    struct task *tasks[MAX_BATCH];
    for (size_t count; (count = take_batch(store, tasks)) > 0;) {
        run_batch(&store->database, tasks, count);
        pthread_mutex_lock(&store->lock);
        for (size_t i = 0; i < count; i++)
            TAILQ_INSERT_TAIL(&store->finished, tasks[i], link);
        pthread_mutex_unlock(&store->lock);
        eventfd_write(store->wake_loop, 1);
    }
    return NULL;
}

static void report(struct task *task)
{
    AUTO_DOCUMENT output = {0};
    if (!task->failure)
        writer_decode(&task->output, &output);
    writer_free(&task->output);
    if (task->done)
        task->done(task->context, task->failure ? NULL : &output.root, task->failure);
    free(task->failure);
    free(task);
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
        report(task);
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

void store_submit(struct store *store, const char *operation, struct writer *input, store_done_fn *done,
                  void *context)
{
    struct task *task = memory_new(sizeof *task);
    *task = (struct task){
        .operation = operation_find(operation), .input = *input, .done = done, .context = context};
    *input = (struct writer){0};
    pthread_mutex_lock(&store->lock);
    TAILQ_INSERT_TAIL(&store->submitted, task, link);
    pthread_mutex_unlock(&store->lock);
    pthread_cond_signal(&store->has_work);
}

void store_ask(struct store *store, const char *operation, store_done_fn *done, void *context)
{
    AUTO_WRITER nothing = {0};
    write_map(&nothing);
    store_submit(store, operation, &nothing, done, context);
}
