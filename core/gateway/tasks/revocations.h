/* Revoking the leases that are still open after their action has ended, for as long as that fails. An issuer
 * that hangs holds up no other. */
#pragma once

#include "gateway/gateway.h"

void revocations_start(struct gateway *gateway);
