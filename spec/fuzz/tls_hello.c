/* A hello names the same server, however it is cut into records; and a part of one is never judged. */
#include "fuzz.h"

#include "protocol/tls_hello.h"

static enum hello_result read_in_records(struct span message, size_t step, struct buffer *name)
{
    AUTO_BUFFER records = {0};
    while (message.size > 0) {
        struct span piece = reader_take(&message, step);
        buffer_append(
            &records,
            (unsigned char[]){22, 3, 1, (unsigned char)(piece.size >> 8), (unsigned char)piece.size}, 5);
        buffer_add(&records, piece);
    }
    return tls_hello_read(buffer_span(&records), name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size}, message = span_slice(input, 5, SIZE_MAX);
    AUTO_BUFFER name = {0};
    AUTO_BUFFER whole = {0};
    AUTO_BUFFER cut = {0};
    AUTO_BUFFER early = {0};
    if (tls_hello_read(input, &name) == HELLO_COMPLETE) {
        enum hello_result part = tls_hello_read(span_slice(input, 0, size / 2), &early);
        REQUIRE(part == HELLO_NEEDS_MORE ||
                (part == HELLO_COMPLETE && span_equal(buffer_span(&early), buffer_span(&name))));
    }
    REQUIRE(read_in_records(message, 16384, &whole) == read_in_records(message, 1 + size % 13, &cut));
    REQUIRE(span_equal(buffer_span(&whole), buffer_span(&cut)));
    return 0;
}
