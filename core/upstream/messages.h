/* What Lunette's MCP server and its MCP client both say. */
#pragma once

#include "base/memory.h"
#include "rpc/writer.h"

#define MCP_MODERN_VERSION "2026-07-28"
#define MCP_HANDSHAKE_VERSION "2025-11-25"
#define MCP_META "io.modelcontextprotocol/"

#define MCP_MAX_MESSAGE_SIZE (4 * MIB)

enum mcp_error {
    MCP_NOT_JSON = -32700,
    MCP_INVALID_REQUEST = -32600,
    MCP_NO_METHOD = -32601,
    MCP_BAD_PARAMETERS = -32602,
    MCP_INTERNAL = -32603,
    MCP_HEADER_MISMATCH = -32020,
    MCP_UNSUPPORTED_VERSION = -32022,
};

bool mcp_message_has_handshake(const char *version);
void mcp_message_put_versions(struct writer *writer, const char *key);
/* Lunette's name and version. */
void mcp_message_put_self(struct writer *writer, const char *key);
/* Opens a JSON-RPC message. `id` is NULL for a notification. */
void mcp_message_begin(struct writer *message, const value_t *id);

/* A header that mirrors the body holds anything but plain ASCII as =?base64?...?= */
void mcp_message_write_header(struct span value, struct buffer *out);
bool mcp_message_read_header(struct span header, struct buffer *value);
