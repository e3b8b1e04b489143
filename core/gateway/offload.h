/* Decides where work runs, by how much data it has: on the event loop, or on a thread pool.
 *
 * A few kilobytes take less time than a change of thread, so they are done at once. Larger work has two
 * pools, so that an agent's long diff does not keep its other jobs' output from being read. */
#pragma once

#include "gateway/gateway.h"
#include "gateway/thread_pool.h"
#include "screen/screen.h"

#define OFFLOAD_MOST_ON_LOOP ((size_t)4096)
#define OFFLOAD_MOST_SHORT ((size_t)256 * 1024)

/* `work.done` may be called before this returns. */
void offload(struct gateway *gateway, const char *agent, size_t size, struct work work);

/* These give the size to pass. Roughly the bytes in a value, counted no further than matters here: */
size_t offload_size_of(const value_t *value);
/* Of screening so many bytes. A rule's function is waited for, which the loop never does. */
size_t offload_screening(const struct screen_tally *tally, size_t size);
/* Of only copying so many bytes. */
size_t offload_copying(size_t size);
