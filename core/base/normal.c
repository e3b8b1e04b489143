#include "base/normal.h"

#include "base/reader.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define MAX_HOST_SIZE 253

static void add(struct normal *out, struct span text)
{
    text = span_slice(text, 0, sizeof out->text - 1 - out->size);
    memcpy(out->text + out->size, text.data, text.size);
    out->size += text.size;
    out->text[out->size] = '\0';
}

static void add_byte(struct normal *out, int byte)
{
    add(out, (struct span){&(char){(char)byte}, 1});
}

static const char *check_bytes(struct span text)
{
    if (text.size == 0)
        return "is empty";
    if (text.size > NORMAL_MAX_SIZE)
        return "is longer than 8192 bytes";
    for (size_t i = 0; i < text.size; i++) {
        if (iscntrl((unsigned char)text.data[i]))
            return "holds a control character";
    }
    return NULL;
}

const char *normal_path(struct span path, struct normal *out)
{
    const char *problem = check_bytes(path);
    if (problem || path.data[0] == '/')
        return problem ? problem : "must be a relative path";
    out->size = 0;
    do {
        struct span segment = reader_until(&path, "/");
        if (span_equal(segment, span_of("..")))
            return "must not climb to a parent folder";
        if (segment.size == 0 || span_equal(segment, span_of(".")))
            continue;
        add(out, span_of(out->size ? "/" : ""));
        add(out, segment);
    } while (reader_skip(&path, "/"));
    add(out, span_of(out->size ? "" : "."));
    return NULL;
}

static const char *add_ipv6(struct span *authority, struct normal *out)
{
    char text[INET6_ADDRSTRLEN];
    struct in6_addr address;
    struct span inside = reader_until(authority, "]");
    if (inside.size >= sizeof text || !reader_skip(authority, "]"))
        return "has a malformed IPv6 address";
    snprintf(text, sizeof text, "%.*s", (int)inside.size, inside.data);
    if (inet_pton(AF_INET6, text, &address) != 1 || !inet_ntop(AF_INET6, &address, text, sizeof text))
        return "has a malformed IPv6 address";
    add_byte(out, '[');
    add(out, span_of(text));
    add_byte(out, ']');
    return NULL;
}

static const char *add_host(struct span *authority, struct normal *out)
{
    if (reader_skip(authority, "["))
        return add_ipv6(authority, out);
    struct span host = reader_until(authority, ":");
    host.size -= host.size > 0 && host.data[host.size - 1] == '.';
    if (host.size == 0 || host.size > MAX_HOST_SIZE)
        return "has no usable host name";
    const char *written = out->text + out->size, *last_label = written;
    for (size_t i = 0; i < host.size; i++) {
        int byte = tolower((unsigned char)host.data[i]);
        bool separates = byte == '.' && i > 0 && i + 1 < host.size && host.data[i - 1] != '.';
        if (!separates && !isalnum(byte) && byte != '-' && byte != '_')
            return "has a host name with characters other than ASCII letters, digits and hyphens";
        add_byte(out, byte);
        last_label = separates ? out->text + out->size : last_label;
    }
    /* Resolvers read 2130706433 and 0x7f.1 as addresses too; only the usual spelling passes. */
    struct in_addr address;
    if (isdigit((unsigned char)*last_label) && inet_pton(AF_INET, written, &address) != 1)
        return "has a malformed IPv4 address";
    return NULL;
}

static const char *add_authority(struct span authority, unsigned default_port, struct normal *out)
{
    if (memchr(authority.data, '@', authority.size))
        return "must not hold a user name or password";
    const char *problem = add_host(&authority, out);
    if (problem || authority.size == 0)
        return problem;
    unsigned port = 0;
    bool valid = reader_skip(&authority, ":");
    for (size_t i = 0; valid && i < authority.size; i++) {
        valid = isdigit((unsigned char)authority.data[i]) && port <= UINT16_MAX;
        port = port * 10 + (unsigned)(authority.data[i] - '0');
    }
    if (!valid || port == 0 || port > UINT16_MAX)
        return "has a malformed port";
    char text[16];
    snprintf(text, sizeof text, ":%u", port);
    add(out, span_of(port == default_port ? "" : text));
    return NULL;
}

static const char *add_escaped(struct span text, struct normal *out)
{
    for (size_t i = 0; i < text.size; i++) {
        int byte = (unsigned char)text.data[i];
        bool escaped = byte == '%';
        if (escaped) {
            if (i + 2 >= text.size || !isxdigit((unsigned char)text.data[i + 1]) ||
                !isxdigit((unsigned char)text.data[i + 2]))
                return "has a malformed percent escape";
            byte = (int)strtol((char[]){text.data[i + 1], text.data[i + 2], '\0'}, NULL, 16);
            i += 2;
        } else if (byte == '\\' || byte == ' ') {
            return "holds a space or a backslash";
        }
        bool unreserved = isalnum(byte) || (byte && strchr("-._~", byte));
        char code[8];
        snprintf(code, sizeof code, unreserved || (!escaped && byte < 0x80) ? "%c" : "%%%02X", byte);
        add(out, span_of(code));
    }
    return NULL;
}

static const char *add_url_path(struct span path, struct normal *out)
{
    size_t root = out->size;
    while (reader_skip(&path, "/")) {
        size_t start = out->size;
        add_byte(out, '/');
        const char *problem = add_escaped(reader_until(&path, "/"), out);
        if (problem)
            return problem;
        bool climbs = strcmp(out->text + start, "/..") == 0;
        if (!climbs && strcmp(out->text + start, "/.") != 0)
            continue;
        out->size = start;
        while (climbs && out->size > root && out->text[--out->size] != '/')
            continue;
        add(out, span_of(path.size ? "" : "/"));
    }
    add(out, span_of(out->size == root ? "/" : ""));
    return NULL;
}

const char *normal_url(struct span url, struct normal *out)
{
    const char *problem = check_bytes(url);
    if (problem)
        return problem;
    bool secure = reader_skip(&url, "https://");
    if (!secure && !reader_skip(&url, "http://"))
        return "must start with http:// or https://";
    out->size = 0;
    add(out, span_of(secure ? "https://" : "http://"));
    if ((problem = add_authority(reader_until(&url, "/?#"), secure ? 443 : 80, out)) ||
        (problem = add_url_path(reader_until(&url, "?#"), out)) ||
        (problem = add_escaped(reader_until(&url, "#"), out)))
        return problem;
    return out->size > NORMAL_MAX_SIZE ? "is longer than 8192 bytes" : NULL;
}
