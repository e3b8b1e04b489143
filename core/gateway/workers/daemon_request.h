/* An HTTP request that the daemon makes for itself, as a job of its own at egress: a revocation, a notice, or
 * a batch of evidence for a collector. */
#pragma once

#include "gateway/gateway.h"

/* `report` is that of egress, or nil. */
typedef void daemon_request_fn(void *context, const value_t *report, const char *failure);

/* One attempt. `order` is its encoded envelope, and `taken` what egress sealed for a revocation. `done` is
 * never called before this returns. */
void daemon_request_send(struct gateway *gateway, struct span order, struct span taken,
                         daemon_request_fn *done, void *context);
