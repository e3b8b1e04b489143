/* What an upstream MCP server has answered: its screening, and how the action ends. */
#pragma once

#include "gateway/action.h"

/* From the action's `upstream`, and for a server that ran as a job, its `report`. */
void tool_result_take(struct action *action);
