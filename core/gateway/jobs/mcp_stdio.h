/* A dialogue with an MCP server that runs as a job, over its stdin and stdout. */
#pragma once

#include "gateway/action.h"

struct conversation;

/* Gives the job's end of its stdin. Returns NULL if there is no descriptor left. */
struct conversation *conversation_begin(struct action *action, int *input);
void conversation_hear(struct conversation *conversation, struct span output);
/* Leaves the outcome in the action's `upstream`. Takes NULL. */
void conversation_end(struct conversation *conversation);
