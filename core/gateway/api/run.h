/* `lunette run`: an agent's own program as a job, in a session that lasts as long as it does. */
#pragma once

#include "gateway/gateway.h"

/* `request` holds actor, agent, profile, args and console, and optionally on_behalf_of. */
void profile_run_start(struct gateway *gateway, const value_t *request, struct asker *asker);
