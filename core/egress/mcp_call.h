/* A client with an MCP server over Streamable HTTP. */
#pragma once

#include "egress/job.h"

/* Answers the request with the client's report. */
void mcp_call_start(struct job *job, int64_t request_id);
