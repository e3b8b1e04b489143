/* Ending the sessions and erasing the memories whose time is up. */
#pragma once

#include "gateway/gateway.h"

void session_expiry_start(struct gateway *gateway);
