/* MCP's `tools/call`, as requests to the gateway. */
#pragma once

#include "mcp/exchange.h"

void tool_call_serve(struct exchange *exchange);
/* Stops the job that the exchange has started, if there is one. The exchange ends when that has. */
void tool_call_cancel(struct exchange *exchange);
