#include "protocol/sniff.h"

#include "base/memory.h"
#include "base/reader.h"
#include "protocol/http_head.h"

static const char *const request_starts[] = {"GET ",   "HEAD ",    "POST ",  "PUT ",    "DELETE ",
                                             "PATCH ", "OPTIONS ", "TRACE ", "CONNECT "};

static bool may_start_with(struct span input, const char *start)
{
    struct span whole = span_of(start);
    return span_equal(span_slice(input, 0, whole.size), span_slice(whole, 0, input.size));
}

enum sniffed sniff_protocol(struct span input)
{
    if (may_start_with(input, "\x16\x03"))
        return input.size < 2 ? SNIFFED_UNDECIDED : SNIFFED_TLS;
    struct span rest = input;
    /* Servers skip empty lines before a request. */
    while (reader_skip(&rest, "\r") || reader_skip(&rest, "\n"))
        continue;
    struct span line = reader_until(&rest, "\n"), method = reader_until(&line, " \t");
    if (method.size > 0 && !http_is_token(method))
        return SNIFFED_OTHER;
    if (span_has(line, "HTTP/1."))
        return SNIFFED_HTTP;
    if (rest.size > 0)
        return SNIFFED_OTHER;
    for (size_t i = 0; i < COUNT_OF(request_starts); i++) {
        if (may_start_with(input, request_starts[i]))
            return SNIFFED_UNDECIDED;
    }
    return SNIFFED_UNFINISHED;
}
