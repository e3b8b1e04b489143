/* Following the recipes of a job's leases, one request at a time: to mint them, or to revoke one. Notices and
 * shipments of evidence are sent as such recipes too. */
#pragma once

#include "egress/job.h"

/* `supply` is the monitor's: `public_key`, and an entry for each lease. */
void mint_supply(struct job *job, const value_t *supply);
/* Mints the next lease. Answers the ticket with `leases`, all so far; with `failure` and `detail?` if it
 * could not be minted; with `has_more`; and after the last with `masks`. See handover.h. */
void mint_start(struct job *job, int64_t ticket);
/* Ends the minting at once, if it is under way. */
void mint_abort(struct job *job);
