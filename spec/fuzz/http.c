/* A message reads the same whole and in pieces, and reads the same again once it is written anew. */
#include "fuzz.h"

#include "protocol/http_body.h"
#include "protocol/sniff.h"
#include "protocol/url_path.h"

enum outcome { OUTCOME_INCOMPLETE, OUTCOME_REFUSED, OUTCOME_WHOLE };

static enum outcome relay(struct span unsent, enum http_kind kind, size_t step, struct buffer *written,
                          struct buffer *content)
{
    AUTO_HEAD head = {0};
    AUTO(http_body_free) struct http_body body = {0};
    AUTO_BUFFER arrived = {0};
    struct error error;
    for (bool has_head = false; unsent.size > 0 && !body.ended;) {
        buffer_add(&arrived, reader_take(&unsent, step));
        struct span input = buffer_span(&arrived), piece;
        int found = has_head ? 0 : http_head_read(&head, kind, &input, &error);
        if (found > 0) {
            has_head = true;
            http_head_write(&head, written);
            found = kind == HTTP_REQUEST ? http_body_of_request(&body, &head, &error)
                                         : http_body_of_response(&body, &head, "GET", &error);
        }
        while (has_head && found >= 0 && (found = http_body_next(&body, &input, &piece, &error)) > 0) {
            http_body_write(body.framing, piece, written);
            buffer_add(content, piece);
        }
        if (found < 0)
            return OUTCOME_REFUSED;
        buffer_consume(&arrived, arrived.size - input.size);
    }
    http_body_write_end(body.framing, buffer_span(&body.trailers), written);
    return body.ended ? OUTCOME_WHOLE : OUTCOME_INCOMPLETE;
}

static void check_message(struct span input, enum http_kind kind, size_t step)
{
    struct buffer written[3] = {0}, content[3] = {0};
    enum outcome outcome = relay(input, kind, SIZE_MAX, &written[0], &content[0]);
    REQUIRE(relay(input, kind, step, &written[1], &content[1]) == outcome);
    REQUIRE(span_equal(buffer_span(&content[0]), buffer_span(&content[1])));
    if (outcome == OUTCOME_WHOLE) {
        REQUIRE(relay(buffer_span(&written[0]), kind, SIZE_MAX, &written[2], &content[2]) == OUTCOME_WHOLE);
        REQUIRE(span_equal(buffer_span(&written[0]), buffer_span(&written[2])));
        /* No request that the reader takes may pass through a tunnel as another protocol. */
        REQUIRE(kind == HTTP_RESPONSE || sniff_protocol(input) == SNIFFED_HTTP);
    }
    for (size_t i = 0; i < 3; i++) {
        buffer_free(&written[i]);
        buffer_free(&content[i]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size}, path = span_slice(input, 0, 64);
    check_message(input, HTTP_REQUEST, 1 + size % 7);
    check_message(input, HTTP_RESPONSE, 1 + size % 7);
    if (!url_path_check(path) && url_path_matches(span_of("/a/**"), path)) {
        AUTO_BUFFER decoded = {0};
        url_unescape(&decoded, path);
        REQUIRE(!span_has(buffer_span(&decoded), "/../") && span_has(buffer_span(&decoded), "/a/"));
    }
    return 0;
}
