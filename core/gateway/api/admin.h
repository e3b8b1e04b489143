/* What people do to agents' work, from the command line or the console. */
#pragma once

#include "gateway/gateway.h"

/* `request` holds kind, name? and actor. */
void oversight_halt(struct gateway *gateway, const value_t *request, struct asker *asker);
/* Runs one of the store's operations for approvers. `request` names the person by token or token_hash. */
void oversight_as_approver(struct gateway *gateway, enum store_operation operation, const value_t *request,
                           const char *peer, struct asker *asker);
