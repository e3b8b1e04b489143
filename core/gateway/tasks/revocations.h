/* Revoking leases in the background, for as long as that fails. */
#pragma once

#include "gateway/gateway.h"

/* Makes sure that the store is looked at soon, and then for as long as any lease is open. */
void revocation_watch(struct gateway *gateway);
