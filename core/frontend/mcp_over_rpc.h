/* MCP inside msgpack-RPC, which is how `lunette mcp` reaches the daemon. */
#pragma once

#include "frontend/request.h"

void mcp_over_rpc_serve(struct request *request, const value_t *parameters);
