/* Lunette as an MCP server, in the revisions with a handshake and in the stateless one. */
#pragma once

#include "mcp/exchange.h"

/* `head` is the HTTP request's, or NULL. */
void mcp_serve(struct gateway *gateway, const struct caller *caller, struct span json,
               const struct http_head *head, struct mcp_outlet *outlet);
/* For the GET of a client with a handshake: the outlet hears of changes until it is forsaken. */
void mcp_listen(struct gateway *gateway, const struct caller *caller, struct mcp_outlet *outlet);
/* Ends what lasts only as long as this connection. */
void mcp_forsake(const void *connection);
void mcp_announce_tools(void);
