/* `lunette rollback`: an apply in reverse, for which no rule is asked. */
#pragma once

#include "gateway/gateway.h"
#include "gateway/requester.h"

/* Undoes the action that applied a change. `actor` names the administrator. */
void rollback_action(struct gateway *gateway, const char *actor, const char *id, struct requester *requester);
