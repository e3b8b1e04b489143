/* Borrowed bytes (span) and owned, growing bytes (buffer). A zeroed buffer is empty and ready. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct span {
    const char *data;
    size_t size;
};

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
};

static inline struct span span_of(const char *text)
{
    return (struct span){text ? text : "", text ? strlen(text) : 0};
}

static inline bool span_equal(struct span left, struct span right)
{
    return left.size == right.size && (left.size == 0 || memcmp(left.data, right.data, left.size) == 0);
}

int span_compare(struct span left, struct span right);
/* For choosing a place in a table. Anyone can make two collide. */
size_t span_hash(struct span span);
/* Returns at most `size` bytes from `offset`, clamped to the span. */
struct span span_slice(struct span span, size_t offset, size_t size);

/* Makes room for `extra` bytes and a terminator, and returns where they go. */
char *buffer_reserve(struct buffer *buffer, size_t extra);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_add(struct buffer *buffer, struct span span);
/* Big-endian, in `width` bytes. */
void buffer_add_number(struct buffer *buffer, uint64_t number, size_t width);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
/* Drops the first `size` bytes, and gives a large allocation back once it is empty. */
void buffer_consume(struct buffer *buffer, size_t size);
struct span buffer_span(const struct buffer *buffer);
/* Returns the content with a terminator, valid until the next change. */
const char *buffer_text(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

#define AUTO_BUFFER AUTO(buffer_free) struct buffer
