/* MCP's `tools/call`, as requests to the road. */
#pragma once

#include "mcp/exchange.h"

void calls_serve(struct exchange *exchange);
/* Stops the job that the exchange has started, if there is one. The exchange ends when that has. */
void calls_cancel(struct exchange *exchange);
