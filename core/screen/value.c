/* Screening structured values. */
#include "screen/screen.h"

/* Returns whether the result differs from the text. */
static bool screen_or_withhold(struct screen_tally *tally, struct span text, struct buffer *out)
{
    struct error ignored;
    if (screen_text(tally, text, out, &ignored) < 0) {
        out->size = 0;
        buffer_add(out, span_of("[WITHHELD]"));
    }
    return !span_equal(buffer_span(out), text);
}

static bool screen_scalar(struct screen_tally *tally, const value_t *value, struct writer *writer)
{
    AUTO_BUFFER digits = {0};
    AUTO_BUFFER screened = {0};
    if (value_is_integer(value))
        buffer_format(&digits, "%lld", (long long)value_int(value, 0));
    struct span text = value_is_integer(value) ? buffer_span(&digits) : value_bytes(value);
    bool changed = text.size > 0 && screen_or_withhold(tally, text, &screened);
    if (changed)
        write_string(writer, buffer_span(&screened));
    else
        write_value(writer, value);
    return changed;
}

/* A key that changes is numbered, so that it cannot become another key of its map. */
static bool screen_key(struct screen_tally *tally, const value_t *map, size_t index, struct writer *writer)
{
    AUTO_BUFFER key = {0};
    bool changed = screen_or_withhold(tally, value_bytes(value_key_at(map, index)), &key);
    if (changed)
        buffer_format(&key, "#%zu", index + 1);
    write_string(writer, buffer_span(&key));
    return changed;
}

bool screen_value(struct screen_tally *tally, const value_t *value, struct writer *writer)
{
    if (value_count(value) == 0)
        return screen_scalar(tally, value, writer);
    bool changed = false;
    (value_is_map(value) ? write_map : write_array)(writer);
    for (size_t i = 0; i < value_count(value); i++) {
        if (value_is_map(value))
            changed |= screen_key(tally, value, i, writer);
        changed |= screen_value(tally, value_at(value, i), writer);
    }
    write_end(writer);
    return changed;
}
