#include "mask/mask.h"

#include "base/memory.h"
#include "base/reader.h"
#include "mask/forms.h"

#include <string.h>

/* "\u0041" for one byte. */
#define LONGEST_ESCAPE 6
#define MOST_BLANKS_IN_A_ROW 32

struct needle {
    char *marker;
    struct buffer bytes;
};

struct mask {
    enum mask_kind kind;
    size_t count;
    struct needle *needles;
    size_t longest;
    /* One bit for each pair of bytes with which a match can start. */
    uint8_t starts[256][32];
};

enum spelling { SPELLING_PLAIN, SPELLING_URL, SPELLING_JSON, SPELLING_COUNT };

enum match { MATCH_NONE, MATCH_SO_FAR, MATCH_WHOLE };

struct mask *mask_new(enum mask_kind kind)
{
    struct mask *mask = memory_new(sizeof *mask);
    mask->kind = kind;
    memset(mask->starts['%'], 0xFF, sizeof mask->starts[0]);
    memset(mask->starts['\\'], 0xFF, sizeof mask->starts[0]);
    return mask;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static void permit_start(struct mask *mask, char first, char second)
{
    mask->starts[(uint8_t)first][(uint8_t)second / 8] |= (uint8_t)(1 << (uint8_t)second % 8);
}

struct adding {
    struct mask *mask;
    const char *name;
};

static void add_needle(void *context, struct span form)
{
    const struct adding *adding = context;
    struct mask *mask = adding->mask;
    struct needle needle = {0};
    form = span_trim(form);
    for (size_t i = 0; i < form.size; i++) {
        if (mask->kind == MASK_FROM_JOB || !is_blank(form.data[i]))
            buffer_append(&needle.bytes, &form.data[i], 1);
    }
    if (needle.bytes.size == 0)
        return;
    needle.marker = string_format("[REDACTED:%s]", adding->name);
    mask->needles = memory_resize(mask->needles, (mask->count + 1) * sizeof needle);
    mask->needles[mask->count++] = needle;
    mask->longest = needle.bytes.size > mask->longest ? needle.bytes.size : mask->longest;
    for (int second = 0; second < 256; second++) {
        if (needle.bytes.size == 1 || (char)second == needle.bytes.data[1] ||
            (second && strchr("%\\+ \n\r\t", second)))
            permit_start(mask, needle.bytes.data[0], (char)second);
    }
}

void mask_add(struct mask *mask, const char *name, struct span secret)
{
    forms_each(secret, add_needle, &(struct adding){mask, name});
}

void mask_free(struct mask *mask)
{
    if (!mask)
        return;
    for (size_t i = 0; i < mask->count; i++) {
        explicit_bzero(mask->needles[i].bytes.data, mask->needles[i].bytes.size);
        buffer_free(&mask->needles[i].bytes);
        free(mask->needles[i].marker);
    }
    free(mask->needles);
    free(mask);
}

static const char escapes[SPELLING_COUNT] = {[SPELLING_URL] = '%', [SPELLING_JSON] = '\\'};

static enum match match_spelled(const struct mask *mask, struct span wanted, enum spelling spelling,
                                struct span *input, bool is_last)
{
    size_t whole = wanted.size, blanks = 0;
    while (wanted.size > 0) {
        struct form_unit unit;
        if (!forms_take(input, escapes[spelling], is_last, &unit))
            return is_last ? MATCH_NONE : MATCH_SO_FAR;
        if (spelling == SPELLING_URL && unit.bytes[0] == '+' && wanted.data[0] != '+')
            unit.bytes[0] = ' ';
        if (unit.size <= wanted.size && memcmp(unit.bytes, wanted.data, unit.size) == 0) {
            reader_take(&wanted, unit.size);
            blanks = 0;
        } else if (mask->kind == MASK_FROM_JOB || wanted.size == whole || !is_blank(unit.bytes[0]) ||
                   ++blanks > MOST_BLANKS_IN_A_ROW) {
            return MATCH_NONE;
        }
    }
    return MATCH_WHOLE;
}

/* Finds the longest match at the start of the input, unless one that is still open could be longer. */
static enum match match_here(const struct mask *mask, struct span input, bool is_last,
                             const struct needle **found, size_t *size)
{
    bool may_be_escape = input.data[0] == '%' || input.data[0] == '\\';
    *size = 0;
    for (size_t i = 0; i < mask->count; i++) {
        const struct needle *needle = &mask->needles[i];
        for (enum spelling spelling = 0;
             spelling < SPELLING_COUNT && (may_be_escape || input.data[0] == needle->bytes.data[0]);
             spelling++) {
            struct span rest = input;
            enum match match = match_spelled(mask, buffer_span(&needle->bytes), spelling, &rest, is_last);
            if (match == MATCH_SO_FAR)
                return match;
            if (match == MATCH_WHOLE && input.size - rest.size > *size) {
                *size = input.size - rest.size;
                *found = needle;
            }
        }
    }
    return *size > 0 ? MATCH_WHOLE : MATCH_NONE;
}

static bool may_start(const struct mask *mask, struct span text, size_t at)
{
    uint8_t second = at + 1 < text.size ? (uint8_t)text.data[at + 1] : '%';
    return mask->starts[(uint8_t)text.data[at]][second / 8] & 1 << second % 8;
}

/* A secret on the wire is part of a header, so it holds no line end. */
static size_t settled_size(const struct mask *mask, struct span text, bool is_last)
{
    size_t size = text.size;
    while (mask->kind == MASK_FROM_JOB && !is_last && size > 0 &&
           text.size - size < LONGEST_ESCAPE * mask->longest && text.data[size - 1] != '\n' &&
           text.data[size - 1] != '\r')
        size--;
    return size;
}

size_t mask_feed(const struct mask *mask, struct buffer *held, struct span input, bool is_last,
                 struct buffer *out)
{
    buffer_add(held, input);
    struct span text = buffer_span(held);
    size_t settled = settled_size(mask, text, is_last), at = 0, released = 0, matches = 0, size;
    for (const struct needle *needle = NULL; at < settled;) {
        enum match match = may_start(mask, text, at)
                               ? match_here(mask, span_slice(text, at, SIZE_MAX),
                                            is_last || mask->kind == MASK_FROM_JOB, &needle, &size)
                               : MATCH_NONE;
        if (match == MATCH_SO_FAR)
            break;
        if (match == MATCH_NONE) {
            at++;
            continue;
        }
        buffer_add(out, span_slice(text, released, at - released));
        if (mask->kind == MASK_FROM_JOB) {
            memset(buffer_reserve(out, size), '*', size);
            out->size += size;
        } else {
            buffer_add(out, span_of(needle->marker));
        }
        released = at += size;
        matches++;
    }
    buffer_add(out, span_slice(text, released, at - released));
    buffer_consume(held, at);
    return matches;
}

void mask_text(const struct mask *mask, struct buffer *text)
{
    AUTO_BUFFER unmasked = *text;
    *text = (struct buffer){0};
    mask_feed(mask, &unmasked, span_of(""), true, text);
}
