/* The one road that every call takes, and the other things that an agent can ask. */
#pragma once

#include "gateway/gateway.h"

/* `request` holds capability, and optionally args, key, wait, stream, intent and correlation_id. */
void road_call(struct gateway *gateway, const struct caller *caller, const value_t *request,
               struct asker *asker);
void road_decide(struct gateway *gateway, const struct caller *caller, const value_t *request,
                 struct asker *asker);

/* `request` holds id, and optionally wait. */
void road_wait(struct gateway *gateway, const struct caller *caller, const value_t *request,
               struct asker *asker);
void road_cancel(struct gateway *gateway, const struct caller *caller, const value_t *request,
                 struct asker *asker);

/* Cancels every action of an agent, or with NULL of all. `reason` is a literal sentence. */
void road_cancel_all(struct gateway *gateway, const char *agent, const char *reason);
