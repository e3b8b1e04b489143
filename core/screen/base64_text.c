#include "screen/base64_text.h"

#include <ctype.h>

#define MOST_GROUPS 8192
#define OVERLAP_GROUPS 3000
#define MOST_INDENT 32

/* Of either alphabet; or -1. */
static int sextet(char byte)
{
    return byte >= 'a' && byte <= 'z'   ? byte - 'a' + 26
           : byte >= 'A' && byte <= 'Z' ? byte - 'A'
           : byte >= '0' && byte <= '9' ? byte - '0' + 52
           : byte == '+' || byte == '-' ? 62
           : byte == '/' || byte == '_' ? 63
                                        : -1;
}

/* Returns how many of the next four characters fit a group of ASCII; or with `any`, of anything. */
static size_t fitting(struct span text, size_t at, bool any)
{
    size_t count = 0;
    for (int value; count < 4 && at + count < text.size && (value = sextet(text.data[at + count])) >= 0;
         count++) {
        bool is_ascii = count == 0   ? value == 2 || value == 3 || (value >= 8 && value < 32)
                        : count == 1 ? !(value & 8)
                                     : count == 3 || !(value & 2);
        if (!is_ascii && !any)
            break;
    }
    return count;
}

/* Returns where the next line's text begins, or `at` if no line ends there. */
static size_t after_wrap(struct span text, size_t at)
{
    size_t next = at + (at < text.size && text.data[at] == '\r');
    if (next == text.size)
        return next;
    if (text.data[next] != '\n')
        return at;
    for (next++; next < text.size && next - at < MOST_INDENT && isblank((unsigned char)text.data[next]);)
        next++;
    return next;
}

static void add_group(struct span text, size_t at, struct stretch *stretch)
{
    size_t size = fitting(text, at, true);
    uint32_t bits = 0;
    if (size < 2)
        return;
    for (size_t i = 0; i < 4; i++)
        bits = bits << 6 | (i < size ? (uint32_t)sextet(text.data[at + i]) : 0);
    buffer_append(&stretch->decoded, (char[]){(char)(bits >> 16), (char)(bits >> 8), (char)bits}, size - 1);
    buffer_append(&stretch->groups, &at, sizeof at);
    stretch->end = at + size;
}

/* Returns how many groups of ASCII start at `at`, and sets `is_open` if more text could change what they
 * hold. */
static size_t count_groups(struct span text, size_t at, bool *is_open)
{
    size_t count = 0;
    for (; count < MOST_GROUPS && fitting(text, at, false) == 4; count++)
        at = count + 1 >= ENCODED_LEAST_GROUPS ? after_wrap(text, at + 4) : at + 4;
    size_t rest = fitting(text, at, count >= ENCODED_LEAST_GROUPS);
    *is_open = count < MOST_GROUPS && rest < 4 && at + rest == text.size;
    return count;
}

/* Returns where the line before ends, or `at` if no line's text begins there. */
static size_t before_wrap(struct span text, size_t at)
{
    size_t end = at;
    while (end > 0 && at - end < MOST_INDENT && isblank((unsigned char)text.data[end - 1]))
        end--;
    if (end == 0 || text.data[end - 1] != '\n')
        return at;
    return end - 1 - (end > 1 && text.data[end - 2] == '\r');
}

/* The text may have begun in a group that is not all ASCII, or in too few groups at the end of a line. */
static void add_lead(struct span text, size_t at, struct stretch *stretch)
{
    size_t lead[ENCODED_LEAST_GROUPS], count = 0;
    for (at = before_wrap(text, at);
         count < ENCODED_LEAST_GROUPS && at >= 4 && fitting(text, at - 4, true) == 4;)
        lead[count++] = at -= 4;
    while (count > 0)
        add_group(text, lead[--count], stretch);
}

/* Returns where the search goes on. */
static size_t decode(struct span text, size_t at, size_t count, struct stretch *stretch)
{
    /* A short one may be a misaligned part of a true one. */
    size_t next = count < (size_t)2 * ENCODED_LEAST_GROUPS ? at + 1 : 0;
    stretch->decoded.size = stretch->groups.size = 0;
    stretch->own_size = SIZE_MAX;
    stretch->start = at;
    add_lead(text, at, stretch);
    for (size_t i = 0; i < count; i++, at = after_wrap(text, at + 4)) {
        if (count == MOST_GROUPS && i == MOST_GROUPS - OVERLAP_GROUPS) {
            next = at;
            stretch->own_size = stretch->decoded.size;
        }
        add_group(text, at, stretch);
    }
    if (count < MOST_GROUPS)
        add_group(text, at, stretch);
    return next ? next : at;
}

bool encoded_next(struct span text, bool is_last, size_t *at, struct stretch *stretch)
{
    for (; *at < text.size; ++*at) {
        bool is_open;
        size_t count = count_groups(text, *at, &is_open);
        if (is_open && !is_last)
            return false;
        if (count >= ENCODED_LEAST_GROUPS) {
            *at = decode(text, *at, count, stretch);
            return true;
        }
    }
    return false;
}

void encoded_locate(const struct stretch *stretch, size_t *start, size_t *end)
{
    const size_t *groups = (const size_t *)stretch->groups.data;
    size_t last = groups[(*end - 1) / 3] + 4;
    *start = groups[*start / 3];
    *end = last < stretch->end ? last : stretch->end;
}

void stretch_free(struct stretch *stretch)
{
    buffer_free(&stretch->decoded);
    buffer_free(&stretch->groups);
}
