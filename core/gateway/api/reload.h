/* Putting a revision that the monitor offers in force. */
#pragma once

#include "gateway/gateway.h"

/* `offer` holds what revision_new needs. With `evidence` and `bundle`, the revision is recorded before any
 * decision names it. With `replays`, the answer says how the latest decisions would change. */
void adoption_begin(struct gateway *gateway, struct message *offer, void (*in_force)(void));
