/* What the gateway last knew of each session's labels and narrowed capabilities.
 *
 * A call is decided with the state that is at hand. The store admits it only if that was right, so what is
 * kept here is a guess and may be lost at any time. */
#pragma once

#include "gateway/gateway.h"

/* Both are NULL for a session of which nothing is known. */
struct cached_session {
    char *labels;
    char *grants;
};

/* Replaces `copy`. */
void session_cache_get(struct gateway *gateway, const char *session, struct cached_session *copy);
/* Does nothing with NULL. */
void session_cache_put(struct gateway *gateway, const char *session, const struct session_state *state);
/* Puts it into an open map, as the policy and the evidence have it. */
void cached_session_put(const struct cached_session *cached, struct writer *writer);
void cached_session_free(struct cached_session *cached);
