/* Screening a finished job's artifacts into the store, a part at a time. */
#pragma once

#include "envelope/run.h"
#include "gateway/action.h"

/* Encoded arrays of those that were stored and those that were left behind. Zeroed at first. */
struct artifacts {
    struct writer stored;
    struct writer skipped;
};

/* `error` is the store's, or NULL. */
typedef void artifacts_done_fn(void *context, const struct store_error *error);

/* `done` may be called before this returns. What cannot be screened blocks the action's output. */
void artifacts_store(struct artifacts *artifacts, struct action *action, const struct run_report *report,
                     artifacts_done_fn *done, void *context);
size_t artifacts_size(const struct artifacts *artifacts);
/* Puts `artifacts` and `artifacts_skipped` into the open map. */
void artifacts_put(struct artifacts *artifacts, struct writer *result);
void artifacts_free(struct artifacts *artifacts);
