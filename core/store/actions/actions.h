/* What other operations need of actions. */
#pragma once

#include "store/engine/operations.h"

/* For a job that is going to run: charges the input's `quotas`, adds its `labels` to the session and puts the
 * `standing` that results, and opens its `workflow`. */
void actions_start(struct database *database, const value_t *input, int64_t number, struct writer *output);
/* A key lasts from when its action runs, however long that has waited. */
void actions_renew_key(struct database *database, int64_t number);
/* Records the outcome of an action that the gateway does not have in hand. */
void actions_end_unrun(struct database *database, const char *id, const char *status, const char *code,
                       const char *message);
/* Ends the running action with this id, or with NULL any. Returns false when there is none. */
bool actions_end_as_unknown(struct database *database, const char *id, bool even_waiting);
