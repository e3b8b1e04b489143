/* Sessions in the gateway: opening and closing them, expiry, and what it last knew of each one's standing.
 *
 * A call is decided with the standing that is at hand. The store admits it only if that was right, so what is
 * kept here is a guess and may be lost at any time. */
#pragma once

#include "gateway/gateway.h"

#define SESSION_OVER "The session has been closed or has expired."

/* `request` holds, optionally, capabilities, ttl and on_behalf_of. */
void sessions_open(struct gateway *gateway, const struct caller *caller, const value_t *request,
                   struct asker *asker);
/* `request` holds session. */
void sessions_close(struct gateway *gateway, const struct caller *caller, const value_t *request,
                    struct asker *asker);

/* Acts on the `ended_sessions` and `stopped_sessions` of a store's output, which may be NULL. */
void sessions_heed(struct gateway *gateway, const value_t *output);
/* Makes sure that sessions and memories are swept no later than so long from now. */
void sessions_expire_within(struct gateway *gateway, int64_t milliseconds);

void sessions_recall_standing(struct gateway *gateway, const char *session, struct document *standing);
/* From a store's output, if it has one. */
void sessions_learn_standing(struct gateway *gateway, const char *session, const value_t *output);
