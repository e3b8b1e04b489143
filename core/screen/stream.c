/* All positions here count from the start of the stream. */
#include "screen/rules.h"

#include "base/clock.h"
#include "base/memory.h"

/* The cost of exact matching can be this times the longest match, and the event loop waits for it. */
#define MAX_STEP (16 * KIB)

struct match {
    size_t start;
    size_t end;
    size_t rule;
};

struct progress {
    /* No match of this rule that is still to be found starts before here. */
    size_t resume;
    bool seen;
};

struct screen_stream {
    struct screen_tally *tally;
    /* What is held back, after one byte of what came before, for `^` and `\b` to look at. */
    struct buffer window;
    size_t window_start;
    /* Everything before here has been released or masked. */
    size_t released;
    struct buffer matches;
    struct buffer held_by_mask;
    struct progress rules[];
};

struct screen_stream *screen_stream_new(struct screen_tally *tally)
{
    struct screen_stream *stream =
        memory_new(sizeof *stream + tally->screen->count * sizeof stream->rules[0]);
    stream->tally = tally;
    return stream;
}

void screen_stream_free(struct screen_stream *stream)
{
    if (!stream)
        return;
    buffer_free(&stream->window);
    buffer_free(&stream->matches);
    buffer_free(&stream->held_by_mask);
    free(stream);
}

static int note_seen(unsigned rule, unsigned long long from, unsigned long long to, unsigned flags,
                     void *context)
{
    (void)from;
    (void)to;
    (void)flags;
    struct screen_stream *stream = context;
    stream->rules[rule].seen = true;
    return 0;
}

static int find_matches(struct screen_stream *stream, size_t rule, bool is_last, struct error *error)
{
    const struct screen *screen = stream->tally->screen;
    struct span window = buffer_span(&stream->window);
    size_t *resume = &stream->rules[rule].resume;
    const size_t *bounds = pcre2_get_ovector_pointer(screen->match);
    for (;;) {
        int found = pcre2_match(screen->rules[rule].code, (PCRE2_SPTR)window.data, window.size,
                                *resume - stream->window_start, is_last ? 0 : PCRE2_PARTIAL_HARD,
                                screen->match, screen->limits);
        if (found == PCRE2_ERROR_NOMATCH || found == PCRE2_ERROR_PARTIAL) {
            *resume = stream->window_start + (found == PCRE2_ERROR_PARTIAL ? bounds[0] : window.size);
            return 0;
        }
        if (found < 0 || bounds[1] <= bounds[0])
            return error_set(error, "the redact rule %s ran into its limit", screen->rules[rule].name);
        struct match match = {stream->window_start + bounds[0], stream->window_start + bounds[1], rule};
        buffer_append(&stream->matches, &match, sizeof match);
        *resume = match.end;
    }
}

static int find_within_budget(struct screen_stream *stream, size_t rule, bool is_last, struct error *error)
{
    struct screen_tally *tally = stream->tally;
    if (tally->budget_us && tally->spent_us > tally->budget_us)
        return error_set(error, "screening took too long");
    int64_t began = clock_thread_us();
    int result = find_matches(stream, rule, is_last, error);
    tally->spent_us += clock_thread_us() - began;
    return result;
}

/* Sets `settled` to the position before which every match is known. */
static int search(struct screen_stream *stream, enum screen_urgency urgency, size_t *settled,
                  struct error *error)
{
    const struct screen *screen = stream->tally->screen;
    struct span window = buffer_span(&stream->window);
    size_t end = stream->window_start + window.size;
    if (hs_scan(screen->database, window.data, (unsigned)window.size, 0, screen->scratch, note_seen,
                stream) != HS_SUCCESS)
        return error_set(error, "the pattern matcher failed");
    *settled = end;
    for (size_t i = 0; i < screen->count; i++) {
        struct progress *rule = &stream->rules[i];
        size_t reach = urgency == SCREEN_LAST ? 0 : screen->rules[i].reach;
        if (!rule->seen && end - rule->resume > reach)
            rule->resume = end - reach;
        if ((rule->seen || urgency == SCREEN_PROMPT) &&
            find_within_budget(stream, i, urgency == SCREEN_LAST, error) < 0)
            return -1;
        rule->seen = false;
        *settled = rule->resume < *settled ? rule->resume : *settled;
    }
    return 0;
}

static int compare_matches(const void *left_match, const void *right_match)
{
    const struct match *left = left_match, *right = right_match;
    if (left->start != right->start)
        return left->start < right->start ? -1 : 1;
    if (left->end != right->end)
        return left->end > right->end ? -1 : 1;
    return left->rule < right->rule ? -1 : 1;
}

static void release_until(struct screen_stream *stream, size_t position, struct buffer *out)
{
    if (position <= stream->released)
        return;
    buffer_add(out, span_slice(buffer_span(&stream->window), stream->released - stream->window_start,
                               position - stream->released));
    stream->released = position;
}

/* Matches that overlap are masked as one, so no rule can uncover what another would hide. */
static void release(struct screen_stream *stream, size_t settled, struct buffer *out)
{
    struct match *matches = (struct match *)stream->matches.data;
    size_t count = stream->matches.size / sizeof *matches, done = 0;
    if (count > 1)
        qsort(matches, count, sizeof *matches, compare_matches);
    for (; done < count && matches[done].start < settled; done++) {
        const struct match *match = &matches[done];
        release_until(stream, match->start, out);
        if (match->start == stream->released)
            buffer_format(out, "[REDACTED:%s]", stream->tally->screen->rules[match->rule].name);
        stream->released = match->end > stream->released ? match->end : stream->released;
        stream->tally->counts[match->rule]++;
    }
    buffer_consume(&stream->matches, done * sizeof *matches);
    release_until(stream, settled, out);
    if (settled > stream->window_start + 1) {
        buffer_consume(&stream->window, settled - 1 - stream->window_start);
        stream->window_start = settled - 1;
    }
}

int screen_stream_feed(struct screen_stream *stream, struct span input, enum screen_urgency urgency,
                       struct buffer *out, struct error *error)
{
    AUTO_BUFFER masked = {0};
    if (stream->tally->mask) {
        stream->tally->masked += (int64_t)mask_feed(stream->tally->mask, &stream->held_by_mask, input,
                                                    urgency == SCREEN_LAST, &masked);
        input = buffer_span(&masked);
    }
    if (stream->tally->screen->count == 0) {
        buffer_add(out, input);
        return 0;
    }
    size_t offset = 0;
    do {
        size_t settled;
        buffer_add(&stream->window, span_slice(input, offset, MAX_STEP));
        offset += MAX_STEP;
        if (search(stream, offset < input.size ? SCREEN_MORE : urgency, &settled, error) < 0)
            return -1;
        release(stream, settled, out);
    } while (offset < input.size);
    return 0;
}

int screen_text(struct screen_tally *tally, struct span input, struct buffer *out, struct error *error)
{
    struct screen_stream *stream = screen_stream_new(tally);
    int result = screen_stream_feed(stream, input, SCREEN_LAST, out, error);
    screen_stream_free(stream);
    return result;
}
