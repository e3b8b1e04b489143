/* Cancelling many of the actions in the pipeline at once. */
#pragma once

#include "gateway/gateway.h"

/* Which actions are meant. NULL is any. */
struct cancel_scope {
    const char *agent;
    const char *session;
    /* An action, or a workflow for its step. */
    const char *action;
    /* An array of ids. */
    const value_t *sessions;
};

/* `reason` is a literal sentence. */
void cancel_actions(struct gateway *gateway, struct cancel_scope scope, const char *reason);
/* From now on, a session that ends or is stopped takes its actions with it. */
void cancel_with_sessions(struct gateway *gateway);
