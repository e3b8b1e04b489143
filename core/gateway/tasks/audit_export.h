/* Sending records and checkpoints to the policy's collectors. A cursor in the store moves only when a
 * collector has taken a shipment, so an outage or a crash can repeat records and never loses one. */
#pragma once

#include "gateway/gateway.h"

/* Starts a shipment for each collector that has none under way and is not pausing. */
void shipping_look(struct gateway *gateway);
bool shipping_is_failing(const struct gateway *gateway);
/* How many records the slowest collector lacks. */
int64_t shipping_backlog(const struct gateway *gateway);
