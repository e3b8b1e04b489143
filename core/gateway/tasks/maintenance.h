/* What the gateway has the store do once a second: erase what is due, index, and measure itself. */
#pragma once

#include "gateway/gateway.h"

void maintenance_start(struct gateway *gateway);
