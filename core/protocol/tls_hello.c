#include "protocol/tls_hello.h"

#include "base/reader.h"

#define RECORD_OF_HANDSHAKE 22
#define MESSAGE_CLIENT_HELLO 1
#define EXTENSION_SERVER_NAME 0
#define NAME_OF_HOST 0
#define VERSION_SIZE 2
#define RANDOM_SIZE 32

/* Servers differ on which of two names counts, so only one is accepted. */
static bool read_name(struct span extension, struct buffer *name)
{
    struct span list, host;
    size_t kind;
    if (name->size > 0 || !reader_counted(&extension, 2, &list) || extension.size > 0 ||
        !reader_number(&list, 1, &kind) || kind != NAME_OF_HOST || !reader_counted(&list, 2, &host) ||
        host.size == 0 || list.size > 0)
        return false;
    buffer_add(name, host);
    return true;
}

static bool read_hello(struct span hello, struct buffer *name)
{
    struct span skipped, extensions = span_of(""), extension;
    if (!reader_exact(&hello, VERSION_SIZE + RANDOM_SIZE, &skipped) || !reader_counted(&hello, 1, &skipped) ||
        !reader_counted(&hello, 2, &skipped) || !reader_counted(&hello, 1, &skipped) ||
        (hello.size > 0 && !reader_counted(&hello, 2, &extensions)) || hello.size > 0)
        return false;
    for (size_t kind; extensions.size > 0;) {
        if (!reader_number(&extensions, 2, &kind) || !reader_counted(&extensions, 2, &extension) ||
            (kind == EXTENSION_SERVER_NAME && !read_name(extension, name)))
            return false;
    }
    return true;
}

enum hello_result tls_hello_read(struct span input, struct buffer *name)
{
    AUTO_BUFFER handshake = {0};
    struct span version, fragment, hello;
    for (size_t kind, size; reader_number(&input, 1, &kind);) {
        if (kind != RECORD_OF_HANDSHAKE)
            return HELLO_MALFORMED;
        if (!reader_exact(&input, VERSION_SIZE, &version) || !reader_counted(&input, 2, &fragment))
            break;
        if (fragment.size == 0)
            return HELLO_MALFORMED;
        buffer_add(&handshake, fragment);
        struct span message = buffer_span(&handshake);
        if (!reader_number(&message, 1, &kind) || !reader_number(&message, 3, &size))
            continue;
        if (kind != MESSAGE_CLIENT_HELLO || size > TLS_MAX_HELLO_SIZE)
            return HELLO_MALFORMED;
        if (reader_exact(&message, size, &hello))
            return read_hello(hello, name) ? HELLO_COMPLETE : HELLO_MALFORMED;
    }
    return HELLO_NEEDS_MORE;
}
