/* serve --watch. It compares what the directory's path leads to, so renames and swapped links need no care.
 */
#pragma once

#include "rpc/value.h"

#include <event2/event.h>

typedef void watch_changed_fn(void *context, bool is_new_revision);

/* Calls `changed` when the policy or its tests differ from the last time, and have stopped changing.
 * `start` is the bundle to compare with first, or NULL for whatever the directory holds now. */
void watch_start(struct event_base *loop, const char *directory, const value_t *start,
                 watch_changed_fn *changed, void *context);
