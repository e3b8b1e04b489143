#include "unit.h"

#include "base/glob.h"
#include "base/memory.h"
#include "base/normal.h"
#include "base/utf8.h"

TEST(globs_match_as_documented)
{
    static const struct {
        const char *pattern;
        const char *text;
        bool matches;
    } rows[] = {
        {"shop", "shop", true},
        {"shop", "shop2", false},
        {"docs-*", "docs-", true},
        {"*", "a/b", false},
        {"**", "a/b", true},
        {"**/*.pem", "key.pem", true},
        {"**/*.pem", "a/b/.k.pem", true},
        {"**/*.pem", "a/key.pem2", false},
        {"a/**/b", "a/b", true},
        {"a/**/b", "a/x/y/b", true},
        {"a/**/b", "a/xb", false},
        {"**/.env", "my.env", false},
        {"a?c", "a/c", false},
        {"a?c",
         "a\xC3\xA9"
         "c",
         true},
        {"a.c", "abc", false},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        CHECK(glob_match(span_of(rows[i].pattern), span_of(rows[i].text)) == rows[i].matches);
    CHECK(glob_may_continue(span_of("reports/*.xml"), span_of("reports/")));
    CHECK(!glob_may_continue(span_of("reports/*.xml"), span_of("reports/old/")));
}

static void check_spellings(const char *(*spell)(struct span, struct normal *), const char *const (*rows)[2],
                            size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct normal normal, again;
        const char *problem = spell(span_of(rows[i][0]), &normal);
        CHECK_SAME(span_of(problem ? "refused" : normal.text), span_of(rows[i][1]));
        CHECK(problem || (!spell(span_of(normal.text), &again) && strcmp(again.text, normal.text) == 0));
    }
}

TEST(paths_have_one_spelling)
{
    static const char *const rows[][2] = {
        {"./a//b/./c/", "a/b/c"}, {"./", "."},     {"a..b/..c", "a..b/..c"}, {"a/../b", "refused"},
        {"/etc", "refused"},      {"", "refused"}, {"a\nb", "refused"}};
    check_spellings(normal_path, rows, COUNT_OF(rows));
}

TEST(urls_have_one_spelling)
{
    static const char *const rows[][2] = {
        {"HTTPS://API.Example.COM.:443", "https://api.example.com/"},
        {"http://example.com:8080/a/./b/../c?x=%2f#part", "http://example.com:8080/a/c?x=%2F"},
        {"https://example.com/v1/%2e%2E/%61dmin", "https://example.com/admin"},
        {"https://example.com/../../a/..", "https://example.com/"},
        {"https://example.com/caf\xC3\xA9", "https://example.com/caf%C3%A9"},
        {"https://[2001:DB8:0::1]:444/", "https://[2001:db8::1]:444/"},
        {"https://good.test@evil.test/", "refused"},
        {"https://good.test\\.evil.test/", "refused"},
        {"https://2130706433/", "refused"},
        {"https://example.com:65536/", "refused"},
        {"https://example.com/%4", "refused"},
        {"file:///etc/passwd", "refused"},
    };
    check_spellings(normal_url, rows, COUNT_OF(rows));
}

TEST(escaped_text_cannot_drive_a_terminal)
{
    AUTO_BUFFER shown = {0};
    const char reversal[] = {'\xE2', '\x80', '\xAE'};
    utf8_escape(&shown, span_of("caf\xC3\xA9\x1b[2J\r\n\xFF"), false);
    utf8_escape(&shown, (struct span){reversal, sizeof reversal}, false);
    CHECK_SAME(buffer_span(&shown), span_of("caf\xC3\xA9\\x1b[2J\\x0d\\n\\xff\\u{202e}"));
    CHECK(!utf8_valid(span_of("\xC0\x80")) && !utf8_valid(span_of("\xED\xA0\x80")));
}
