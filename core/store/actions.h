/* What the operations on approvals need of actions. */
#pragma once

#include "store/operations.h"

/* Charges the input's `quotas` for a job that is going to run. */
void actions_charge(struct database *database, const value_t *input, int64_t number);
/* A key lasts from when its action runs, however long that has waited. */
void actions_renew_key(struct database *database, int64_t number);
/* Records the outcome of an action that the gateway does not have in hand. */
void actions_end_unrun(struct database *database, const char *id, const char *status, const char *code,
                       const char *message);
