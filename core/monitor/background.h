/* Work that waits for the disk, on a thread of its own, so that leases and signatures go on meanwhile. Each
 * caller has at most one piece under way. */
#pragma once

#include <event2/event.h>

/* The loop leaves alone what `run` uses, until it has called `done`. Where no thread can be had, `run` runs
 * at once; `done` is never called before this returns. */
void background_run(struct event_base *loop, void (*run)(void *context), void (*done)(void *context),
                    void *context);
/* Before the process ends: waits for every `run`, and calls no `done`. */
void background_wait(void);
