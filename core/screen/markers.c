#include "screen/markers.h"

#include "base/reader.h"

void markers_quote(struct span rest, struct buffer *json)
{
    for (bool is_quoted = false; rest.size > 0;) {
        if (!is_quoted && reader_skip(&rest, "[REDACTED:")) {
            struct span name = reader_item(&rest, "]");
            buffer_format(json, "\"[REDACTED:%.*s]\"", (int)name.size, name.data);
            continue;
        }
        is_quoted ^= rest.data[0] == '"';
        buffer_add(json, reader_take(&rest, rest.data[0] == '\\' ? 2 : 1));
    }
}
