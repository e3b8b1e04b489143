/* Putting a revision that the monitor offers in force. Offers take effect in the order in which they come. */
#pragma once

#include "gateway/gateway.h"

/* `offer` holds what revision_new needs. With `evidence` and `bundle`, the revision is recorded before any
 * decision names it. With `replays`, the answer says how the latest decisions would change. */
void reload_take_offer(struct gateway *gateway, struct message *offer);
