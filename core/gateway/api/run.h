/* `lunette run`: an agent's own program as a job, in a session that lasts as long as it does. */
#pragma once

#include "gateway/gateway.h"
#include "gateway/requester.h"

/* `request` holds actor, agent, profile, args and console, and optionally on_behalf_of. */
void run_profile(struct gateway *gateway, const value_t *request, struct requester *requester);
