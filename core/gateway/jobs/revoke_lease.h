/* One attempt to revoke a lease at its issuer, and the record of that attempt. A job's leases get their first
 * from credentials.c; tasks/revocations.c makes the later ones. */
#pragma once

#include "gateway/gateway.h"

struct lease_to_revoke {
    const char *action;
    int64_t position;
    /* The encoded envelope of the revocation, and what egress sealed when it minted. */
    struct span order;
    struct span sealed;
};

/* `done` is called once the attempt is on record, and never before this returns. */
void revoke_lease(struct gateway *gateway, const struct lease_to_revoke *lease,
                  void (*done)(void *context, bool has_failed), void *context);
