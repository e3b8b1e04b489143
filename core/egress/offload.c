#include "egress/offload.h"

#include "base/cleanup.h"
#include "base/memory.h"
#include "confine/thread.h"
#include "confine/workers.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

struct task {
    STAILQ_ENTRY(task) link;
    void (*work)(void *context);
    void (*done)(void *context);
    void *context;
};

struct offload {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    STAILQ_HEAD(, task) waiting;
    STAILQ_HEAD(, task) finished;
    /* It carries a byte for each finished task. */
    int wake[2];
};

static void work_forever(void *context)
{
    struct offload *offload = context;
    do {
        pthread_mutex_lock(&offload->lock);
        while (STAILQ_EMPTY(&offload->waiting))
            pthread_cond_wait(&offload->has_work, &offload->lock);
        struct task *task = STAILQ_FIRST(&offload->waiting);
        STAILQ_REMOVE_HEAD(&offload->waiting, link);
        pthread_mutex_unlock(&offload->lock);
        task->work(task->context);
        pthread_mutex_lock(&offload->lock);
        STAILQ_INSERT_TAIL(&offload->finished, task, link);
        pthread_mutex_unlock(&offload->lock);
    } while (write(offload->wake[1], "", 1) == 1);
    abort();
}

static void on_finished(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct offload *offload = context;
    if (read(fd, &(char){0}, 1) != 1)
        return;
    pthread_mutex_lock(&offload->lock);
    AUTO_FREE struct task *task = STAILQ_FIRST(&offload->finished);
    STAILQ_REMOVE_HEAD(&offload->finished, link);
    pthread_mutex_unlock(&offload->lock);
    task->done(task->context);
}

struct offload *offload_new(struct event_base *loop, struct error *error)
{
    static struct offload offload = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    pthread_t thread;
    STAILQ_INIT(&offload.waiting);
    STAILQ_INIT(&offload.finished);
    if (pipe2(offload.wake, O_CLOEXEC) < 0) {
        (void)error_errno(error, "create a pipe");
        return NULL;
    }
    event_add(loop_event(loop, offload.wake[0], EV_READ | EV_PERSIST, on_finished, &offload), NULL);
    return confined_thread_start(&thread, confine_egress, work_forever, &offload, error) < 0 ? NULL
                                                                                             : &offload;
}

void offload_submit(struct offload *offload, void (*work)(void *context), void (*done)(void *context),
                    void *context)
{
    struct task *task = memory_new(sizeof *task);
    *task = (struct task){.work = work, .done = done, .context = context};
    pthread_mutex_lock(&offload->lock);
    STAILQ_INSERT_TAIL(&offload->waiting, task, link);
    pthread_cond_signal(&offload->has_work);
    pthread_mutex_unlock(&offload->lock);
}
