/* The one road that every call takes, and the other things that an agent can ask. */
#pragma once

#include "gateway/gateway.h"
#include "gateway/workers/policy.h"

/* `request` holds capability, and optionally args, key, wait, stream, intent and correlation_id. */
void road_call(struct gateway *gateway, const struct caller *caller, const value_t *request,
               struct asker *asker);
void road_decide(struct gateway *gateway, const struct caller *caller, const value_t *request,
                 struct asker *asker);

/* `request` holds id, and optionally wait and until_pending. */
void road_wait(struct gateway *gateway, const struct caller *caller, const value_t *request,
               struct asker *asker);
void road_cancel(struct gateway *gateway, const struct caller *caller, const value_t *request,
                 struct asker *asker);

/* Which actions are meant. NULL is any. */
struct road_scope {
    const char *agent;
    const char *session;
    /* An action, or a workflow for its step. */
    const char *action;
    /* An array of ids. */
    const value_t *sessions;
};

/* Of the actions in the gateway's hands. `reason` is a literal sentence. */
void road_cancel_some(struct gateway *gateway, struct road_scope scope, const char *reason);

/* For the other ways in: an action that has yet to be decided, and one that comes with its verdict. */
struct action;
void road_enter(struct action *action);
revision_reply_fn road_take_verdict;
/* Tells whether an array of ids holds this one. */
bool road_lists_session(const value_t *sessions, const char *session);
