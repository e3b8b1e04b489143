/* An agent's calls, and its waiting for them. */
#pragma once

#include "gateway/gateway.h"
#include "gateway/requester.h"

/* These two take `request` over. It holds capability, and optionally args, key, wait, stream, intent and
 * correlation_id. */
void calls_call(struct gateway *gateway, const struct caller *caller, struct document *request,
                struct requester *requester);
void calls_decide(struct gateway *gateway, const struct caller *caller, struct document *request,
                  struct requester *requester);

/* `request` holds id, and optionally wait and until_pending. */
void calls_wait(struct gateway *gateway, const struct caller *caller, const value_t *request,
                struct requester *requester);
void calls_cancel(struct gateway *gateway, const struct caller *caller, const value_t *request,
                  struct requester *requester);
