#include "policy/background.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* A third of the usual weight. Much less would let busy jobs put off a reload that is meant to stop them. */
#define NICENESS 5

static struct {
    pthread_t thread;
    int (*confine)(struct error *error);
    struct error *error;
    int result;
    sem_t is_confined;
    sem_t has_work;
    void (*work)(void *context);
    void *context;
} background;

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) < 0 && errno == EINTR)
        continue;
}

static void *run_thread(void *unused)
{
    /* On Linux this concerns the calling thread alone. If it is refused, the work has the usual priority. */
    int priority = nice(NICENESS);
    (void)priority;
    background.result = background.confine(background.error);
    sem_post(&background.is_confined);
    await(&background.has_work);
    if (background.work)
        background.work(background.context);
    return unused;
}

int background_prepare(int (*confine)(struct error *error), struct error *error)
{
    background.confine = confine;
    background.error = error;
    sem_init(&background.is_confined, 0, 0);
    sem_init(&background.has_work, 0, 0);
    /* What the work leaves allocated then lies in the one heap that goes on being used. */
    mallopt(M_ARENA_MAX, 1);
    int failure = pthread_create(&background.thread, NULL, run_thread, NULL);
    if (failure)
        return error_set(error, "start a thread: %s", strerror(failure));
    await(&background.is_confined);
    return background.result;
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
