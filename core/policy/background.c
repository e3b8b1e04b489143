#include "policy/background.h"

#include "confine/thread.h"
#include "confine/workers.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

/* A third of the usual weight. Much less would let busy jobs put off a reload that is meant to stop them. */
#define NICENESS 5

static struct {
    pthread_t thread;
    sem_t has_work;
    void (*work)(void *context);
    void *context;
} background;

static int give_way_and_confine(struct error *error)
{
    /* On Linux this concerns the calling thread alone. If it is refused, the work has the usual priority. */
    int priority = nice(NICENESS);
    (void)priority;
    return confine_policy_worker(error);
}

static void await_work(void *unused)
{
    (void)unused;
    while (sem_wait(&background.has_work) < 0 && errno == EINTR)
        continue;
    if (background.work)
        background.work(background.context);
}

int background_prepare(struct error *error)
{
    sem_init(&background.has_work, 0, 0);
    return confined_thread_start(&background.thread, give_way_and_confine, await_work, NULL, error);
}

void background_run(void (*work)(void *context), void *context)
{
    sigset_t all, before;
    background.work = work;
    background.context = context;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    sem_post(&background.has_work);
    pthread_join(background.thread, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
