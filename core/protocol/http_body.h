/* Where the body of an HTTP/1.1 message ends, and its bytes without the framing. Nothing is kept but
 * trailers. */
#pragma once

#include "protocol/http_head.h"

#include <stdint.h>

enum http_framing { HTTP_NO_BODY, HTTP_BY_LENGTH, HTTP_CHUNKED, HTTP_UNTIL_CLOSE };

enum chunk_state { CHUNK_SIZE, CHUNK_DATA, CHUNK_END, CHUNK_TRAILERS };

struct http_body {
    enum http_framing framing;
    enum chunk_state state;
    /* Of the body, or of the chunk in hand. */
    uint64_t remaining;
    bool ended;
    /* Whole lines, checked like headers. */
    struct buffer trailers;
};

/* These refuse any head whose body two readers could end at different places. */
int http_body_of_request(struct http_body *body, const struct http_head *request, struct error *error);
int http_body_of_response(struct http_body *body, struct http_head *response, const char *method,
                          struct error *error);
/* Removes framing and the next piece from `input`. Returns 1 with the piece, or 0 at the end of either. */
int http_body_next(struct http_body *body, struct span *input, struct span *piece, struct error *error);
void http_body_free(struct http_body *body);

void http_body_write(enum http_framing framing, struct span piece, struct buffer *out);
void http_body_write_end(enum http_framing framing, struct span trailers, struct buffer *out);
