/* The default detectors beside PCRE2 running the same patterns one after another; and their memory and worst
 * cases. */
#include "bench.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/reader.h"
#include "cli/offline_policy.h"
#include "screen/scratch.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>

#define LOGS "../shared/data/build-logs/*.{txt,log}"
#define ROUNDS 7
#define CORPUS_SIZE (16 * MIB)
#define PIECE_SIZE (16 * KIB)

static void repeat(struct span unit, size_t size, struct buffer *text)
{
    while (text->size < size)
        buffer_add(text, span_slice(unit, 0, size - text->size));
}

/* Returns milliseconds. */
static double time_screen(struct screen *screen, struct span text)
{
    AUTO_TALLY tally;
    AUTO_BUFFER out = {0};
    struct error error;
    double began = bench_now_ms();
    screen_tally_begin(&tally, screen);
    struct screen_stream *stream = screen_stream_new(&tally);
    for (; text.size > 0; out.size = 0) {
        struct span piece = reader_take(&text, PIECE_SIZE);
        if (screen_stream_feed(stream, piece, text.size > 0 ? SCREEN_MORE : SCREEN_LAST, &out, &error) < 0)
            bench_fail("screen", error.text);
    }
    screen_stream_free(stream);
    return bench_now_ms() - began;
}

/* It only finds the matches, in a text that it has whole. */
static double time_peer(struct screen *screen, struct span text)
{
    struct error error;
    double began = bench_now_ms();
    AUTO_SCRATCH *scratch = scratch_take(screen);
    for (size_t i = 0; i < screen->count; i++) {
        if (screen_prepare_rule(&screen->rules[i], &error) < 0)
            bench_fail("pcre2", error.text);
        for (size_t at = 0; pcre2_match(screen->rules[i].code, (PCRE2_SPTR)text.data, text.size, at, 0,
                                        scratch->match, NULL) > 0;)
            at = pcre2_get_ovector_pointer(scratch->match)[1];
    }
    return bench_now_ms() - began;
}

static void compare_with_peer(struct screen *screen)
{
    static struct samples ours, peer;
    AUTO(globfree) glob_t found = {0};
    AUTO_BUFFER logs = {0};
    AUTO_BUFFER text = {0};
    struct error error;
    if (glob(LOGS, GLOB_BRACE, NULL, &found) != 0) {
        puts("SKIPPED the comparison with PCRE2: there is no " LOGS);
        return;
    }
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (file_read(AT_FDCWD, found.gl_pathv[i], CORPUS_SIZE, &logs, &error) < 0)
            bench_fail("logs", error.text);
    }
    repeat(buffer_span(&logs), CORPUS_SIZE, &text);
    for (int round = 0; round < ROUNDS; round++) {
        samples_add(&ours, CORPUS_SIZE / 1e3 / time_screen(screen, buffer_span(&text)));
        samples_add(&peer, CORPUS_SIZE / 1e3 / time_peer(screen, buffer_span(&text)));
    }
    printf("%zu default detectors on 16 MiB of build logs, %d rounds in turn\n  PCRE2-JIT  p50 %6.0f MB/s\n  "
           "lunette    p50 %6.0f MB/s\n",
           screen->count, ROUNDS, samples_percentile(&peer, 50), samples_percentile(&ours, 50));
    bench_judge_at_least("lunette / PCRE2-JIT", samples_percentile(&ours, 50) / samples_percentile(&peer, 50),
                         5.0);
}

static void try_worst_cases(struct screen *screen)
{
    static const char *const cases[][2] = {
        {"one endless line", "a"},
        {"tokens that are too short",
         "ghp_0123456789 AKIA234 sk-ant-api03-x xoxb-1 eyJhbGciOiJIUzI1NiJ9.ey s.abcd "},
        {"names with no value", "password=token:secret>://a:b/authorization: "},
        {"keys that never begin", "-----BEGIN RSA PRIVATE KEY-----\n"},
        {"endless base64", "YWJj"},
        {"escapes and UTF-16", "\x1b[1mg\x1b]h\xE2\x80\x8Bp_"},
    };
    puts("near-misses: the time for each byte of 16 MiB, over that for each of 2 MiB");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER text = {0};
        double small = 1e9, large = 1e9;
        repeat(span_of(cases[i][1]), CORPUS_SIZE, &text);
        for (int round = 0; round < 3; round++) {
            double first = time_screen(screen, span_slice(buffer_span(&text), 0, CORPUS_SIZE / 8)),
                   second = time_screen(screen, buffer_span(&text));
            small = first < small ? first : small;
            large = second < large ? second : large;
        }
        AUTO_FREE char *label = string_format("%-26s %5.0f MB/s", cases[i][0], CORPUS_SIZE / 1e3 / large);
        bench_judge(label, large / 8 / small, 1.5);
    }
}

static double peak_of(const char *folder, const char *size)
{
    static const char script[] =
        "yes 'step 7: password=hunter22 in /srv/shop' | head -c $1 | \"$2\" redact \"$3\" >/dev/null";
    return (double)bench_peak_kib(
               (const char *[]){"sh", "-c", script, "sh", size, bench_program, folder, NULL}, NULL) /
           1e3;
}

void bench_screen(void)
{
    AUTO_POLICY policy = {0};
    AUTO_FREE char *folder = string_format("%s-bench-XXXXXX", bench_program);
    struct error error = {"cannot make it"};
    AUTO_FREE char *file = mkdtemp(folder) ? string_format("%s/policy.lua", folder) : NULL;
    if (!file || file_create(AT_FDCWD, file, 0600, span_of(""), &error) < 0 ||
        offline_policy_open(&policy, folder, &error) < 0)
        bench_fail(folder, error.text);
    double small = peak_of(folder, "10MB"), large = peak_of(folder, "1GB");
    bench_run((const char *[]){"rm", "-r", folder, NULL}, NULL);
    printf("lunette redact: peak memory %.1f MB for 10 MB of input, %.1f MB for 1 GB\n", small, large);
    bench_judge("1 GB / 10 MB", large / small, 1.1);
    struct screen *screen = screen_new(field(policy.manifest, "redact"));
    compare_with_peer(screen);
    try_worst_cases(screen);
    screen_release(screen);
}
