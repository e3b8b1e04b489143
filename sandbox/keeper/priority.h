/* Keeping a keeper's heavy work, such as hashing a change, from taking the processors from other jobs. Light
 * work is done before its priority drops, so it is not slowed. */
#pragma once

#include "base/error.h"

/* After a few more milliseconds of work, the process runs at a low priority for good. */
void priority_lower_when_busy(void);

/* For work before the command starts. An ordinary user cannot raise a priority again, and the keeper must not
 * be slow to enforce the job's limits. So this waits while a thread does the work, and only that thread is
 * lowered. */
int priority_run_aside(int (*work)(void *context, struct error *error), void *context, struct error *error);
