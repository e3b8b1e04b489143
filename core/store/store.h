/* The store as the event loop sees it. Operations run in order on a thread of their own; those that arrive
 * while the disk is busy share the next commit. store/engine/operations.h lists them. */
#pragma once

#include "store/engine/operations.h"

#include <event2/event.h>

struct store;

/* Called on the loop, in the order of submission, once the operation is durable. `output` is NULL after a
 * failure, which changed nothing. */
typedef void store_done_fn(void *context, const value_t *output, const char *failure);

struct store *store_open(struct event_base *loop, const char *folder, struct error *error);
/* Finishes what was submitted, without calling back. */
void store_close(struct store *store);

/* Takes the writer's bytes over. Each caller bounds how many operations it has open. `done` may be NULL. */
void store_submit(struct store *store, const char *operation, struct writer *input, store_done_fn *done,
                  void *context);
/* For an operation that takes nothing.  */
void store_ask(struct store *store, const char *operation, store_done_fn *done, void *context);
