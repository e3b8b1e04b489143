#include "upstream/messages.h"

#include "base/memory.h"
#include "base/reader.h"
#include "crypto/base64.h"

#include <openssl/evp.h>
#include <string.h>

#define ENCODED_START "=?base64?"
#define ENCODED_END "?="

static const char *const versions[] = {MCP_MODERN_VERSION, MCP_HANDSHAKE_VERSION, "2025-06-18", "2025-03-26"};

bool mcp_message_has_handshake(const char *version)
{
    for (size_t i = 1; i < COUNT_OF(versions); i++) {
        if (strcmp(version, versions[i]) == 0)
            return true;
    }
    return false;
}

void mcp_message_put_versions(struct writer *writer, const char *key)
{
    put_array(writer, key);
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        write_text(writer, versions[i]);
    write_end(writer);
}

void mcp_message_put_self(struct writer *writer, const char *key)
{
    put_map(writer, key);
    put_text(writer, "name", "lunette");
    put_text(writer, "version", LUNETTE_VERSION);
    write_end(writer);
}

void mcp_message_begin(struct writer *message, const value_t *id)
{
    write_map(message);
    put_text(message, "jsonrpc", "2.0");
    put_value(message, "id", id);
}

void mcp_message_write_header(struct span value, struct buffer *out)
{
    struct span rest = value;
    bool is_plain = span_trim(value).size == value.size && !reader_skip(&rest, ENCODED_START);
    for (size_t i = 0; i < value.size; i++)
        is_plain &= value.data[i] >= ' ' && value.data[i] <= '~';
    buffer_add(out, is_plain ? value : span_of(ENCODED_START));
    if (is_plain)
        return;
    base64_encode(out, value);
    buffer_add(out, span_of(ENCODED_END));
}

bool mcp_message_read_header(struct span header, struct buffer *value)
{
    if (!span_ends_with(header, ENCODED_END) || !reader_skip(&header, ENCODED_START)) {
        buffer_add(value, header);
        return true;
    }
    struct span encoded = reader_until(&header, "?");
    int size = EVP_DecodeBlock((unsigned char *)buffer_reserve(value, encoded.size),
                               (const unsigned char *)encoded.data, (int)encoded.size);
    if (size < 3 || header.size != strlen(ENCODED_END))
        return false;
    value->size += (size_t)size - span_ends_with(encoded, "=") - span_ends_with(encoded, "==");
    return true;
}
