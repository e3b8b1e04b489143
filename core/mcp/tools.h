/* Capabilities as MCP's tools, and the few tools that every agent has. */
#pragma once

#include "mcp/exchange.h"

void tools_list(struct exchange *exchange);
/* Says that a result is for this caller alone, and may change at any time. */
void tools_put_caching(struct writer *result);
