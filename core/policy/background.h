/* Doing one piece of work at a lower priority. Without privilege a thread cannot raise its priority again, so
 * the work gets a thread of its own, which ends with it. A confined process can start no thread, so that one
 * is started beforehand. */
#pragma once

#include "base/error.h"

/* Confinement holds for one thread, so the new thread calls `confine` for itself. */
int background_prepare(int (*confine)(struct error *error), struct error *error);
/* Call it once. It waits for the work, which meanwhile gets the process's signals. `work` may be NULL. */
void background_run(void (*work)(void *context), void *context);
