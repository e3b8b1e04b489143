/* Delivering the stored notices. No attempt waits for another, so a notifier that hangs holds up no other. */
#pragma once

#include "gateway/gateway.h"

/* Looks at the store now, and then for as long as any notice is not delivered. */
void delivery_look(struct gateway *gateway);
