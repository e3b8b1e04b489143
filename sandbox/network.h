/* The sandbox's network namespace: a loopback device, and no way out. */
#pragma once

#include "base/error.h"

/* Configures the caller's own, new namespace. */
int network_set_up(struct error *error);
