#include "monitor/problems.h"

#include "base/reader.h"
#include "base/utf8.h"

#define MAX_SHOWN_SOURCE 200

static struct span line_of(struct span source, int64_t number)
{
    for (; number > 0 && source.size > 0; number--, reader_skip(&source, "\n")) {
        struct span line = reader_line(&source);
        if (number == 1)
            return span_slice(line, 0, line.size - span_ends_with(line, "\r"));
    }
    return span_of("");
}

void problems_write(const value_t *bundle, const value_t *problems, struct writer *writer)
{
    write_array(writer);
    for (size_t i = 0; i < value_count(problems); i++) {
        const value_t *problem = value_at(problems, i);
        const char *file = field_text_or(problem, "file", "");
        struct span source =
            field_bytes(field(bundle, span_ends_with(span_of(file), "_test.lua") ? "tests" : "files"), file);
        if (span_equal(span_slice(source, 0, 3), span_of("\xEF\xBB\xBF")))
            source = span_slice(source, 3, SIZE_MAX);
        struct span line = span_slice(line_of(source, field_int(problem, "line", 0)), 0, MAX_SHOWN_SOURCE);
        write_map(writer);
        put_all_fields(writer, problem);
        put_string(writer, "source", span_slice(line, 0, utf8_whole_prefix(line)));
        write_end(writer);
    }
    write_end(writer);
}

void problems_format(const value_t *problems, struct buffer *text)
{
    for (size_t i = 0; i < value_count(problems); i++) {
        const value_t *problem = value_at(problems, i);
        long long line = field_int(problem, "line", 0);
        if (field(problem, "file")) {
            utf8_escape(text, field_bytes(problem, "file"), false);
            buffer_format(text, ":%lld: ", line);
        }
        buffer_add(text, span_of(field(problem, "warning") ? "warning: " : ""));
        utf8_escape(text, field_bytes(problem, "message"), false);
        if (field_bytes(problem, "source").size > 0) {
            buffer_format(text, "\n%5lld | ", line);
            utf8_escape(text, field_bytes(problem, "source"), true);
        }
        buffer_format(text, "\n");
    }
}
