/* Having the monitor give egress the secrets for a job that is open there. The gateway sees them only sealed.
 */
#pragma once

#include "gateway/gateway.h"

struct secrets_order {
    /* Its name at egress. */
    const char *job;
    const char *environment;
    const value_t *leases;
    /* For a revocation: which lease, and what egress sealed when it minted that. */
    const value_t *revokes;
    struct span taken;
};

typedef void secrets_done_fn(void *context, const char *failure);

/* `done` is never called before this returns. */
void secrets_supply(struct gateway *gateway, const struct secrets_order *order, secrets_done_fn *done,
                    void *context);
