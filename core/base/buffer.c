#include "base/buffer.h"

#include "base/memory.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define KEPT_CAPACITY (256 * KIB)

int span_compare(struct span left, struct span right)
{
    size_t shared = left.size < right.size ? left.size : right.size;
    int order = shared ? memcmp(left.data, right.data, shared) : 0;
    return order ? order : (left.size > right.size) - (left.size < right.size);
}

size_t span_hash(struct span span)
{
    size_t hash = 0;
    for (size_t i = 0; i < span.size; i++)
        hash = hash * 33 + (unsigned char)span.data[i];
    return hash;
}

struct span span_slice(struct span span, size_t offset, size_t size)
{
    if (offset >= span.size)
        return span_of("");
    size_t rest = span.size - offset;
    return (struct span){span.data + offset, size < rest ? size : rest};
}

char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (extra > SIZE_MAX / 4 - buffer->size)
        memory_exhausted();
    size_t needed = buffer->size + extra + 1;
    if (!buffer->data || needed > buffer->capacity) {
        size_t doubled = buffer->capacity ? buffer->capacity * 2 : 256;
        buffer->capacity = needed > doubled ? needed : doubled;
        buffer->data = memory_resize(buffer->data, buffer->capacity);
    }
    return buffer->data + buffer->size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0)
        return;
    memcpy(buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

void buffer_add(struct buffer *buffer, struct span span)
{
    buffer_append(buffer, span.data, span.size);
}

void buffer_add_number(struct buffer *buffer, uint64_t number, size_t width)
{
    while (width-- > 0)
        buffer_append(buffer, &(unsigned char){(unsigned char)(number >> (8 * width))}, 1);
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        memory_exhausted();
    buffer_append(buffer, text, (size_t)size);
    free(text);
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    if (size < buffer->size) {
        memmove(buffer->data, buffer->data + size, buffer->size - size);
        buffer->size -= size;
    } else if (buffer->capacity > KEPT_CAPACITY) {
        buffer_free(buffer);
    } else {
        buffer->size = 0;
    }
}

struct span buffer_span(const struct buffer *buffer)
{
    return (struct span){buffer->data ? buffer->data : "", buffer->size};
}

const char *buffer_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 0) = '\0';
    return buffer->data;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
