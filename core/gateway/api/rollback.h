/* The ways onto the road that no agent's request takes. */
#pragma once

#include "gateway/gateway.h"

/* Decides an approved call again, and runs it. `approved` is an item of the store's `approvals.sweep`. */
void entrances_resume(struct gateway *gateway, const value_t *approved);
/* Undoes the action that applied a change. `actor` names the administrator, and no rule is asked. */
void entrances_roll_back(struct gateway *gateway, const char *actor, const char *id, struct asker *asker);
/* Asks an upstream MCP server for its tools' definitions. `request` holds server and environment. */
void entrances_list_tools(struct gateway *gateway, const char *actor, const value_t *request,
                          struct asker *asker);
