/* A dialogue with an MCP server over Streamable HTTP. */
#pragma once

#include "egress/job.h"

/* Answers the ticket with the dialogue's report. */
void tool_call_start(struct job *job, int64_t ticket);
