/* `lunette pin`: a job that asks an upstream MCP server for its tools' definitions. */
#pragma once

#include "gateway/gateway.h"
#include "gateway/requester.h"

/* `request` holds server and environment. `actor` names the administrator. */
void pin_list_tools(struct gateway *gateway, const char *actor, const value_t *request,
                    struct requester *requester);
