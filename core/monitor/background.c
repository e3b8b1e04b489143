#include "monitor/background.h"

#include "base/cleanup.h"
#include "base/memory.h"
#include "rpc/loop.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

struct work {
    LIST_ENTRY(work) link;
    void (*run)(void *context);
    void (*done)(void *context);
    void *context;
    pthread_t thread;
    bool has_thread;
    int finished;
    struct event *on_finished;
};

static LIST_HEAD(, work) under_way;

static void *run_work(void *context)
{
    struct work *work = context;
    work->run(work->context);
    /* The loop would wait for ever. */
    if (eventfd_write(work->finished, 1) < 0)
        abort();
    return NULL;
}

static void end_work(struct work *work)
{
    if (work->has_thread)
        pthread_join(work->thread, NULL);
    LIST_REMOVE(work, link);
    event_free(work->on_finished);
    fd_close(&work->finished);
}

static void on_finished(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    AUTO_FREE struct work *work = context;
    end_work(work);
    work->done(work->context);
}

/* Signals are the loop's, and must not interrupt the work. */
static bool start_thread(struct work *work)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = pthread_create(&work->thread, NULL, run_work, work) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

void background_run(struct event_base *loop, void (*run)(void *context), void (*done)(void *context),
                    void *context)
{
    struct work *work = memory_new(sizeof *work);
    *work = (struct work){.run = run, .done = done, .context = context, .finished = eventfd(0, EFD_CLOEXEC)};
    work->on_finished = loop_event(loop, work->finished, work->finished < 0 ? 0 : EV_READ, on_finished, work);
    LIST_INSERT_HEAD(&under_way, work, link);
    work->has_thread = work->finished >= 0 && event_add(work->on_finished, NULL) == 0 && start_thread(work);
    if (work->has_thread)
        return;
    run(context);
    event_active(work->on_finished, EV_READ, 0);
}

void background_wait(void)
{
    for (struct work *work = LIST_FIRST(&under_way), *next; work; work = next) {
        next = LIST_NEXT(work, link);
        end_work(work);
        free(work);
    }
}
