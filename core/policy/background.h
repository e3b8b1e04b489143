/* Doing one piece of work at a lower priority. Without privilege a thread cannot raise its priority again, so
 * the work gets a thread of its own, which ends with it. */
#pragma once

#include "base/error.h"

/* Call it before the process is confined. */
int background_prepare(struct error *error);
/* Call it once. It waits for the work, which meanwhile gets the process's signals. `work` may be NULL. */
void background_run(void (*work)(void *context), void *context);
