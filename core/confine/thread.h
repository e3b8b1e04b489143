/* A second thread for a process whose confinement will forbid starting one. */
#pragma once

#include "base/error.h"

#include <pthread.h>

/* Confinement holds for one thread, so the new thread first calls `confine` for itself, and this waits for
 * that. `run` is called only if it has succeeded. */
int confined_thread_start(pthread_t *thread, int (*confine)(struct error *error), void (*run)(void *context),
                          void *context, struct error *error);
