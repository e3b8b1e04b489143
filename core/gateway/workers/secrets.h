/* Having the monitor give egress the secrets for a job that is open there. The gateway sees them only sealed.
 */
#pragma once

#include "gateway/gateway.h"

typedef void supply_done_fn(void *context, const char *failure);

/* `order` holds `action`, `environment` and `leases`, and for a revocation `revokes`; `taken` is then what
 * egress sealed when it minted. `done` is never called before this returns. */
void supply_start(struct gateway *gateway, const value_t *order, struct span taken, supply_done_fn *done,
                  void *context);
