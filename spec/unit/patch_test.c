#include "unit.h"

#include "base/reader.h"
#include "patch/patch.h"

static void write_lines(size_t count, bool may_end_open, struct buffer *text)
{
    for (size_t i = 0; i < count; i++)
        buffer_format(text, "%.*s\n", (int)unit_random(3), "ab");
    if (may_end_open && unit_random(3) == 0)
        buffer_add(text, span_of("a"));
}

static void write_diff(struct span old, struct span new, struct patch_budget *budget, struct buffer *diff)
{
    struct patch_side before = {"f", {NODE_FILE, 0644, .content = old}},
                      after = {"f", {NODE_FILE, 0644, .content = new}};
    patch_write(&before, &after, budget, diff);
}

static void check_applies(const char *diff, struct span old, struct span new)
{
    AUTO_BUFFER result = {0};
    size_t at = 0;
    char *header = strstr(diff, "\n@@ -") + 5;
    long first = strtol(header, &header, 10), old_lines = strtol(header + 1, &header, 10);
    strtol(header, &header, 10);
    long new_lines = strtol(header + 1, &header, 10);
    for (long line = 1; line < first; at++)
        line += old.data[at] == '\n';
    buffer_add(&result, span_slice(old, 0, at));

    for (struct span rest = span_of(strchr(header, '\n') + 1); rest.size > 0;) {
        char origin = reader_take(&rest, 1).data[0];
        struct span text = reader_take(&rest, strcspn(rest.data, "\n") + 1);
        text.size -= reader_skip(&rest, "\\ No newline at end of file\n");
        if (origin != '+') {
            CHECK_SAME(span_slice(old, at, text.size), text);
            at += text.size;
            old_lines--;
        }
        if (origin != '-') {
            buffer_add(&result, text);
            new_lines--;
        }
    }
    buffer_add(&result, span_slice(old, at, SIZE_MAX));
    CHECK(old_lines == 0 && new_lines == 0);
    CHECK_SAME(buffer_span(&result), new);
}

TEST(a_diff_beyond_its_budget_still_turns_the_old_file_into_the_new)
{
    patch_start();
    for (size_t round = 0; round < 2000; round++) {
        AUTO_BUFFER old = {0};
        AUTO_BUFFER new = {0};
        AUTO_BUFFER diff = {0};
        write_lines(unit_random(12), true, &old);
        write_lines(unit_random(12), true, &new);
        if (span_equal(buffer_span(&old), buffer_span(&new)))
            continue;
        write_diff(buffer_span(&old), buffer_span(&new), &(struct patch_budget){SIZE_MAX}, &diff);
        check_applies(buffer_text(&diff), buffer_span(&old), buffer_span(&new));
    }
}

TEST(a_diff_stops_comparing_lines_once_many_have_differed)
{
    struct patch_budget budget = {0};
    AUTO_BUFFER large = {0};
    AUTO_BUFFER ignored = {0};
    patch_start();
    write_lines(120000, false, &large);
    for (int is_spent = 0; is_spent <= 1; is_spent++) {
        AUTO_BUFFER diff = {0};
        write_diff(span_of("1\nsame\n2\n"), span_of("3\nsame\n4\n"), &budget, &diff);
        CHECK((strstr(buffer_text(&diff), "\n-same\n") != NULL) == is_spent);
        write_diff(span_of("other\n"), buffer_span(&large), &budget, &ignored);
    }
}
