/* Revoking leases: when their job ends, and again in the background for as long as that fails. */
#pragma once

#include "gateway/gateway.h"

/* One attempt. `order` is the encoded envelope of the revocation, and `taken` what egress sealed for it.
 * `done` is called, never before this returns, once the result is recorded. */
void revocation_start(struct gateway *gateway, struct span order, struct span taken,
                      void (*done)(void *context), void *context);
/* Makes sure that the store is looked at soon, and then for as long as any lease is open. */
void revocation_watch(struct gateway *gateway);
