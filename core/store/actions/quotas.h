/* The counters of quotas. `quotas` is a verdict's list of {name, subject, amount, max, per?}. */
#pragma once

#include "rpc/writer.h"
#include "store/engine/database.h"

/* Writes the map of what is used of each. Returns whether all have room; if not, puts `exceeded` (an index
 * into the list) into `output`, with `retry_after` (seconds) where waiting is sure to help. */
bool quotas_check(struct database *database, const value_t *quotas, struct writer *used,
                  struct writer *output);

void quotas_charge(struct database *database, const value_t *quotas, int64_t action);
/* Gives back what an action held of limits on concurrency. */
void quotas_release(struct database *database, int64_t action);
