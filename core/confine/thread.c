#include "confine/thread.h"

#include <errno.h>
#include <malloc.h>
#include <semaphore.h>
#include <string.h>

struct start {
    int (*confine)(struct error *error);
    void (*run)(void *context);
    void *context;
    struct error *error;
    int result;
    sem_t is_confined;
};

static void *run_thread(void *context)
{
    struct start *start = context;
    void (*run)(void *context) = start->run;
    void *run_context = start->context;
    int result = start->result = start->confine(start->error);
    sem_post(&start->is_confined);
    if (result == 0)
        run(run_context);
    return NULL;
}

int confined_thread_start(pthread_t *thread, int (*confine)(struct error *error), void (*run)(void *context),
                          void *context, struct error *error)
{
    struct start start = {confine, run, context, error};
    sem_init(&start.is_confined, 0, 0);
    /* A heap of its own would keep the memory of the thread's largest work. */
    mallopt(M_ARENA_MAX, 1);
    int failure = pthread_create(thread, NULL, run_thread, &start);
    if (failure)
        return error_set(error, "start a thread: %s", strerror(failure));
    while (sem_wait(&start.is_confined) < 0 && errno == EINTR)
        continue;
    return start.result;
}
