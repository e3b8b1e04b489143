/* Screening what an upstream MCP server has answered. */
#pragma once

#include "gateway/action.h"

/* Fills the action's `output.result`, or blocks its output. */
void mcp_result_screen(struct action *action, const value_t *result);
