/* Requests that the daemon makes for itself, as a job of their own at egress: a revocation, or a notice. */
#pragma once

#include "gateway/gateway.h"

typedef void errand_done_fn(void *context, bool has_failed);

/* One attempt. `order` is its encoded envelope, with `revokes` or `notifies`, and `taken` what egress sealed
 * for a revocation. `done` is called, never before this returns, once the result is recorded. */
void errand_start(struct gateway *gateway, struct span order, struct span taken, errand_done_fn *done,
                  void *context);
