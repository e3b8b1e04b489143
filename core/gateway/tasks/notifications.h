/* Delivering the stored notices. A notifier that hangs holds up no other. */
#pragma once

#include "gateway/gateway.h"

void notifications_start(struct gateway *gateway);
