/* Requests that the daemon makes for itself, as a job of their own at egress: a revocation, a notice, or a
 * shipment of evidence. */
#pragma once

#include "gateway/gateway.h"

/* `report` is that of egress, or nil. */
typedef void errand_sent_fn(void *context, const value_t *report, const char *failure);
typedef void errand_done_fn(void *context, bool has_failed);

/* One attempt. `order` is its encoded envelope, and `taken` what egress sealed for a revocation. `sent` is
 * never called before this returns. */
void errand_send(struct gateway *gateway, struct span order, struct span taken, errand_sent_fn *sent,
                 void *context);
/* The same for an order with `revokes` or `notifies`. `done` is called once the result is recorded. */
void errand_start(struct gateway *gateway, struct span order, struct span taken, errand_done_fn *done,
                  void *context);
