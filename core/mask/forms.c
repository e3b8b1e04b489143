#include "mask/forms.h"

#include "base/reader.h"
#include "crypto/base64.h"

#include <string.h>

/* Anything shorter would match by chance. */
#define SHORTEST_FORM 6
#define SHORTEST_LINE 8
#define MOST_LINES 256

typedef void visit_fn(void *context, struct span form);

static void visit_both_alphabets(struct span standard, visit_fn *visit, void *context)
{
    AUTO_BUFFER for_urls = {0};
    if (standard.size < SHORTEST_FORM)
        return;
    visit(context, standard);
    base64_for_urls(&for_urls, standard);
    if (!span_equal(buffer_span(&for_urls), standard))
        visit(context, buffer_span(&for_urls));
}

/* The characters at either end also depend on the bytes around the secret, so they are left out. */
static void visit_base64(struct span secret, size_t offset, visit_fn *visit, void *context)
{
    AUTO_BUFFER shifted = {0};
    AUTO_BUFFER encoded = {0};
    buffer_append(&shifted, "\0\0", offset);
    buffer_add(&shifted, secret);
    base64_encode(&encoded, buffer_span(&shifted));
    size_t first = (offset * 8 + 5) / 6, end = shifted.size * 8 / 6;
    visit_both_alphabets(span_slice(buffer_span(&encoded), first, end > first ? end - first : 0), visit,
                         context);
    if (end < encoded.size)
        visit_both_alphabets(span_slice(buffer_span(&encoded), first, SIZE_MAX), visit, context);
}

static void visit_hex(struct span secret, const char *digits, const char *between, visit_fn *visit,
                      void *context)
{
    AUTO_BUFFER hex = {0};
    for (size_t i = 0; i < secret.size; i++)
        buffer_format(&hex, "%s%c%c", i ? between : "", digits[(uint8_t)secret.data[i] >> 4],
                      digits[secret.data[i] & 15]);
    if (secret.size * 2 >= SHORTEST_FORM)
        visit(context, buffer_span(&hex));
}

void forms_each(struct span secret, visit_fn *visit, void *context)
{
    visit(context, secret);
    struct span rest = span_has(secret, "\n") ? secret : span_of("");
    for (size_t lines = 0; rest.size > 0 && lines < MOST_LINES; lines++) {
        struct span line = reader_item(&rest, "\n");
        if (line.size >= SHORTEST_LINE && !span_has(line, "-----"))
            visit(context, line);
    }
    /* A shell drops a file's last line end. */
    secret.size -= span_ends_with(secret, "\n");
    for (size_t offset = 0; offset < 3; offset++)
        visit_base64(secret, offset, visit, context);
    visit_hex(secret, "0123456789abcdef", "", visit, context);
    visit_hex(secret, "0123456789ABCDEF", "", visit, context);
    visit_hex(secret, "0123456789abcdef", " ", visit, context);
}

static struct form_unit as_utf8(uint64_t code)
{
    if (code < 0x80)
        return (struct form_unit){1, {(char)code}};
    if (code < 0x800)
        return (struct form_unit){2, {(char)(0xC0 | code >> 6), (char)(0x80 | (code & 0x3F))}};
    if (code > 0xFFFF)
        return (struct form_unit){4,
                                  {(char)(0xF0 | code >> 18), (char)(0x80 | (code >> 12 & 0x3F)),
                                   (char)(0x80 | (code >> 6 & 0x3F)), (char)(0x80 | (code & 0x3F))}};
    return (struct form_unit){
        3, {(char)(0xE0 | code >> 12), (char)(0x80 | (code >> 6 & 0x3F)), (char)(0x80 | (code & 0x3F))}};
}

/* `body` is an escape without its first byte. */
static bool decode_escape(char escape, struct span body, struct form_unit *unit)
{
    static const char letters[] = "nrtbf/\\\"", meanings[] = "\n\r\t\b\f/\\\"";
    uint64_t code;
    const char *letter =
        escape == '\\' && body.size == 1 && body.data[0] ? strchr(letters, body.data[0]) : NULL;
    if (letter)
        *unit = (struct form_unit){1, {meanings[letter - letters]}};
    else if (escape == '%' && span_to_number(body, 16, &code))
        *unit = (struct form_unit){1, {(char)code}};
    else if (escape == '\\' && reader_skip(&body, "u") && span_to_number(body, 16, &code))
        *unit = as_utf8(code);
    else
        return false;
    return true;
}

/* JSON writes a character beyond U+FFFF as two escapes. Returns 1 for such a pair, and -1 if more is needed.
 */
static int take_pair(struct span *input, bool is_last, struct form_unit *unit)
{
    struct span rest = *input;
    uint64_t high, low;
    if (!reader_skip(&rest, "\\u") || !span_to_number(reader_take(&rest, 4), 16, &high) || high >> 10 != 0x36)
        return 0;
    if (rest.size < 6)
        return is_last ? 0 : -1;
    if (!reader_skip(&rest, "\\u") || !span_to_number(reader_take(&rest, 4), 16, &low) || low >> 10 != 0x37)
        return 0;
    *unit = as_utf8(0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF)));
    *input = rest;
    return 1;
}

bool forms_take(struct span *input, char escape, bool is_last, struct form_unit *unit)
{
    if (input->size == 0)
        return false;
    int pair = escape == '\\' ? take_pair(input, is_last, unit) : 0;
    if (pair != 0)
        return pair > 0;
    *unit = (struct form_unit){1, {input->data[0]}};
    size_t size = escape == '%' ? 3 : input->size > 1 && input->data[1] == 'u' ? 6 : 2;
    bool is_escape = escape && input->data[0] == escape;
    if (is_escape && input->size < size && !is_last)
        return false;
    is_escape =
        is_escape && input->size >= size && decode_escape(escape, span_slice(*input, 1, size - 1), unit);
    reader_take(input, is_escape ? size : 1);
    return true;
}
