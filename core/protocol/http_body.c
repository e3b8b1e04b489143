#include "protocol/http_body.h"

#include "base/memory.h"
#include "base/reader.h"

#include <string.h>

#define MAX_LINE_SIZE (8 * KIB)
#define MAX_TRAILERS_SIZE (16 * KIB)

static int read_framing(struct http_body *body, const struct http_head *head, enum http_framing otherwise,
                        struct error *error)
{
    const char *coding = http_get(head, "Transfer-Encoding"), *length = http_get(head, "Content-Length");
    /* Gateways to CGI read an underscore as a hyphen. */
    if (http_count(head, "Transfer-Encoding") + http_count(head, "Content-Length") > 1 ||
        http_get(head, "Transfer_Encoding") || http_get(head, "Content_Length"))
        return error_set(error, "the length of the body is stated more than once");
    if (coding && (head->is_version_1_0 || strcasecmp(coding, "chunked") != 0))
        return error_set(error, "Transfer-Encoding may only be chunked, in HTTP/1.1");
    if (length && !span_to_number(span_of(length), 10, &body->remaining))
        return error_set(error, "Content-Length is not a number");
    body->framing = coding ? HTTP_CHUNKED : length ? HTTP_BY_LENGTH : otherwise;
    body->ended = body->framing == HTTP_NO_BODY || (length && body->remaining == 0);
    return 0;
}

int http_body_of_request(struct http_body *body, const struct http_head *request, struct error *error)
{
    return read_framing(body, request, HTTP_NO_BODY, error);
}

/* Some servers repeat the header, with one value. */
static void merge_equal_lengths(struct http_head *response)
{
    const char *first = http_get(response, "Content-Length");
    bool are_equal = http_count(response, "Content-Length") > 1;
    for (size_t i = 0; are_equal && i < response->count; i++)
        are_equal = strcasecmp(response->fields[i].name, "Content-Length") != 0 ||
                    strcmp(response->fields[i].value, first) == 0;
    AUTO_FREE char *length = are_equal ? string_copy(first) : NULL;
    if (length)
        http_set(response, "Content-Length", length);
}

int http_body_of_response(struct http_body *body, struct http_head *response, const char *method,
                          struct error *error)
{
    merge_equal_lengths(response);
    body->ended = strcmp(method, "HEAD") == 0 || response->status < 200 || response->status == 204 ||
                  response->status == 304;
    return body->ended ? 0 : read_framing(body, response, HTTP_UNTIL_CLOSE, error);
}

static int read_line(struct span *input, struct span *line, struct error *error)
{
    struct span rest = span_slice(*input, 0, MAX_LINE_SIZE);
    *line = reader_until(&rest, "\r\n");
    if (!http_is_value(*line))
        return error_set(error, "a chunk's framing holds a control character");
    if (reader_skip(&rest, "\r\n")) {
        reader_take(input, line->size + 2);
        return 1;
    }
    bool is_incomplete = rest.size == 0 || span_equal(rest, span_of("\r"));
    return is_incomplete && input->size < MAX_LINE_SIZE
               ? 0
               : error_set(error, "a chunk is not framed with CR LF");
}

static int take_trailer(struct http_body *body, struct span line, struct error *error)
{
    struct span value = line;
    body->ended = line.size == 0;
    if (body->ended)
        return 0;
    if (!http_is_token(reader_until(&value, ":")) || value.size == 0 ||
        body->trailers.size + line.size > MAX_TRAILERS_SIZE)
        return error_set(error, "a trailer is malformed or too long");
    buffer_add(&body->trailers, line);
    buffer_add(&body->trailers, span_of("\r\n"));
    return 0;
}

static int take_line(struct http_body *body, struct span line, struct error *error)
{
    if (body->state == CHUNK_TRAILERS)
        return take_trailer(body, line, error);
    if (body->state == CHUNK_END) {
        body->state = CHUNK_SIZE;
        return line.size == 0 ? 0 : error_set(error, "a chunk is longer than it says");
    }
    struct span digits = reader_until(&line, "; \t"), extensions = span_trim(line);
    if (!span_to_number(digits, 16, &body->remaining) ||
        (extensions.size > 0 && !reader_skip(&extensions, ";")))
        return error_set(error, "a chunk's size is not a number");
    body->state = body->remaining > 0 ? CHUNK_DATA : CHUNK_TRAILERS;
    return 0;
}

int http_body_next(struct http_body *body, struct span *input, struct span *piece, struct error *error)
{
    while (!body->ended && body->framing == HTTP_CHUNKED && body->state != CHUNK_DATA) {
        struct span line;
        int found = read_line(input, &line, error);
        if (found <= 0)
            return found;
        if (take_line(body, line, error) < 0)
            return -1;
    }
    if (body->ended || input->size == 0)
        return 0;
    *piece = reader_take(input, body->framing == HTTP_UNTIL_CLOSE ? SIZE_MAX : body->remaining);
    if (body->framing != HTTP_UNTIL_CLOSE && (body->remaining -= piece->size) == 0) {
        body->state = CHUNK_END;
        body->ended = body->framing == HTTP_BY_LENGTH;
    }
    return 1;
}

void http_body_free(struct http_body *body)
{
    buffer_free(&body->trailers);
    *body = (struct http_body){0};
}

void http_body_write(enum http_framing framing, struct span piece, struct buffer *out)
{
    bool is_chunk = framing == HTTP_CHUNKED && piece.size > 0;
    if (is_chunk)
        buffer_format(out, "%zx\r\n", piece.size);
    buffer_add(out, piece);
    buffer_add(out, span_of(is_chunk ? "\r\n" : ""));
}

void http_body_write_end(enum http_framing framing, struct span trailers, struct buffer *out)
{
    if (framing == HTTP_CHUNKED)
        buffer_format(out, "0\r\n%.*s\r\n", (int)trailers.size, trailers.data);
}
