/* Escapes, UTF-16 and base64 in a stream: the result must not depend on where the stream is cut. */
#include "fuzz.h"

#include "base/reader.h"
#include "rpc/json.h"
#include "screen/fast_path.h"
#include "screen/screen.h"

static const char rules[] = "[{\"name\": \"a\", \"find\": \"\\\\bab{2,5}\\\\b\"}, {\"name\": \"b\", "
                            "\"find\": \"k=(b{3}c)\", \"group\": 1},"
                            "{\"name\": \"d\", \"find\": \"p.:.(x)\", \"group\": 1},"
                            "{\"name\": \"c\", \"find\": \"\\\\d{4}\", \"checksum\": \"luhn\"}]";

static struct screen *compiled(void)
{
    static struct screen *screen;
    AUTO_WRITER written = {0};
    AUTO_DOCUMENT manifest = {0};
    struct error error;
    if (screen || json_to_writer(span_of(rules), &written, &error) < 0)
        return screen;
    writer_decode(&written, &manifest);
    return screen = screen_new(&manifest.root);
}

static bool is_unchanged(struct screen_tally *tally, struct span text)
{
    AUTO_BUFFER screened = {0};
    struct error error;
    return screen_text(tally, text, &screened, &error) == 0 && span_equal(buffer_span(&screened), text);
}

static void check_short_cut(struct screen_tally *tally, struct span text)
{
    AUTO_WRITER member = {0};
    AUTO_BUFFER json = {0};
    REQUIRE(!fast_path_is_clean(tally, text) || is_unchanged(tally, text));
    struct span key = reader_item(&text, "|");
    if (!fast_path_member_is_clean(tally, key, text))
        return;
    write_map(&member);
    write_string(&member, key);
    write_string(&member, text);
    json_from_writer(&member, &json);
    REQUIRE(is_unchanged(tally, text) && is_unchanged(tally, buffer_span(&json)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size}, cut = reader_take(&text, 1);
    AUTO_TALLY tally;
    AUTO_BUFFER whole = {0};
    AUTO_BUFFER pieces = {0};
    struct error error;
    screen_tally_begin(&tally, compiled());
    if (cut.size == 0 || screen_text(&tally, text, &whole, &error) < 0)
        return 0;
    check_short_cut(&tally, text);
    struct screen_stream *stream = screen_stream_new(&tally);
    while (text.size > 0)
        screen_stream_feed(stream, reader_take(&text, 1 + (size_t)data[0] / 2 % 16),
                           data[0] % 2 ? SCREEN_PROMPT : SCREEN_MORE, &pieces, &error);
    screen_stream_feed(stream, span_of(""), SCREEN_LAST, &pieces, &error);
    screen_stream_free(stream);
    REQUIRE(span_equal(buffer_span(&whole), buffer_span(&pieces)));
    return 0;
}
