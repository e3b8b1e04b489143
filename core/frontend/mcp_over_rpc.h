/* MCP inside msgpack-RPC, which is how `lunette mcp` reaches the daemon. */
#pragma once

#include "frontend/request.h"

void mcp_carrier_serve(struct request *request, const value_t *parameters);
