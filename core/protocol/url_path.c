#include "protocol/url_path.h"

#include "base/glob.h"
#include "base/reader.h"

#include <ctype.h>
#include <string.h>

enum reading { READING_STRICT, READING_SEPARATORS, READING_LOOSEST, READING_COUNT };

static bool take_escape(struct span *rest, char *byte)
{
    struct span after = *rest, digits;
    uint64_t number;
    if (!reader_skip(&after, "%") || !reader_exact(&after, 2, &digits) ||
        !span_to_number(digits, 16, &number))
        return false;
    *rest = after;
    *byte = (char)number;
    return true;
}

void url_escape(struct buffer *out, struct span text, const char *kept)
{
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (isalnum(byte) || (byte && (strchr("-._~", byte) || strchr(kept, byte))))
            buffer_append(out, &byte, 1);
        else
            buffer_append(out, (char[]){'%', "0123456789ABCDEF"[byte >> 4], "0123456789ABCDEF"[byte & 15]},
                          3);
    }
}

void url_unescape(struct buffer *out, struct span text)
{
    for (char byte; text.size > 0; buffer_append(out, &byte, 1)) {
        if (!take_escape(&text, &byte))
            byte = reader_take(&text, 1).data[0];
    }
}

/* Takes the next byte as this reading has it. A literal one is neither a separator nor a wildcard. */
static char take_byte(struct span *rest, enum reading reading, bool is_glob, bool *is_literal)
{
    char byte;
    uint64_t twice;
    bool escaped = take_escape(rest, &byte);
    if (!escaped)
        byte = reader_take(rest, 1).data[0];
    if (escaped && byte == '%' && reading == READING_LOOSEST && rest->size >= 2 &&
        span_to_number(span_slice(*rest, 0, 2), 16, &twice)) {
        reader_take(rest, 2);
        byte = (char)twice;
    }
    if (byte == '\\' && reading != READING_STRICT)
        byte = '/';
    *is_literal = byte == '/' ? escaped && reading == READING_STRICT : byte != '*' || escaped || !is_glob;
    return byte;
}

static void spell(struct span text, enum reading reading, bool is_glob, struct buffer *out)
{
    for (bool in_parameters = false, is_literal; text.size > 0;) {
        char byte = take_byte(&text, reading, is_glob, &is_literal);
        in_parameters = reading == READING_LOOSEST && byte != '/' && (in_parameters || byte == ';');
        bool repeats = byte == '/' && reading != READING_STRICT && span_ends_with(buffer_span(out), "/");
        if (in_parameters || repeats)
            continue;
        if (is_literal && (!byte || strchr("/*?%", byte)))
            url_escape(out, (struct span){&byte, 1}, "");
        else
            buffer_append(out, &byte, 1);
    }
}

const char *url_path_check(struct span path)
{
    for (enum reading reading = 0; reading < READING_COUNT; reading++) {
        AUTO_BUFFER spelled = {0};
        spell(path, reading, false, &spelled);
        if (reading != READING_LOOSEST && span_has(buffer_span(&spelled), "%00"))
            return "holds a NUL";
        for (struct span rest = buffer_span(&spelled); rest.size > 0;) {
            struct span segment = reader_item(&rest, "/");
            if (span_is(segment, "..") || span_is(segment, "."))
                return "hides a dot segment, which servers read in different ways";
        }
    }
    return NULL;
}

bool url_path_matches(struct span glob, struct span path)
{
    for (enum reading reading = 0; reading < READING_COUNT; reading++) {
        AUTO_BUFFER spelled_glob = {0};
        AUTO_BUFFER spelled_path = {0};
        spell(glob, reading, true, &spelled_glob);
        spell(path, reading, false, &spelled_path);
        if (!glob_match(buffer_span(&spelled_glob), buffer_span(&spelled_path)))
            return false;
    }
    return true;
}
