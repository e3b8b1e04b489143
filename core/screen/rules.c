#include "screen/rules.h"

#include "base/memory.h"

#define MAX_MATCH_SIZE (16 * KIB)
#define ANCHOR_REACH 2
#define MATCH_STEP_LIMIT 200000

static int measure(struct span pattern, size_t *longest, struct error *error)
{
    hs_expr_info_t *info = NULL;
    hs_compile_error_t *refusal = NULL;
    if (strlen(pattern.data) != pattern.size)
        return error_set(error, "the pattern holds a NUL byte; write it as \\x00");
    if (hs_expression_info(pattern.data, HS_FLAG_MULTILINE, &info, &refusal) != HS_SUCCESS) {
        error_format(error, "the pattern cannot be used on a stream: %s",
                     refusal ? refusal->message : "no memory");
        hs_free_compile_error(refusal);
        return -1;
    }
    AUTO_FREE hs_expr_info_t *widths = info;
    if (widths->min_width == 0)
        return error_set(error, "the pattern matches the empty text");
    if (widths->max_width > MAX_MATCH_SIZE)
        return error_set(error,
                         "the pattern must have a longest match, of at most %zu bytes: write {1,200} in the "
                         "place of + and {0,200} in the place of *",
                         MAX_MATCH_SIZE);
    *longest = widths->max_width;
    return 0;
}

static int compile_rule(struct screen_rule *rule, struct span pattern, struct error *error)
{
    int code;
    size_t offset;
    rule->code = pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size,
                               PCRE2_MULTILINE | PCRE2_ALT_CIRCUMFLEX | PCRE2_NEVER_UTF | PCRE2_NEVER_UCP,
                               &code, &offset, NULL);
    if (!rule->code) {
        PCRE2_UCHAR reason[200];
        pcre2_get_error_message(code, reason, sizeof reason);
        return error_set(error, "the pattern is not a regular expression: %s at offset %zu", (char *)reason,
                         offset);
    }
    if (measure(pattern, &rule->reach, error) < 0)
        return -1;
    rule->reach += ANCHOR_REACH;
    return 0;
}

int screen_check_pattern(struct span pattern, struct error *error)
{
    struct screen_rule rule = {0};
    int result = compile_rule(&rule, pattern, error);
    pcre2_code_free(rule.code);
    return result;
}

static int compile_database(struct screen *screen, const value_t *rules, size_t *culprit, struct error *error)
{
    AUTO_FREE const char **patterns = memory_new(screen->count * sizeof *patterns);
    AUTO_FREE unsigned *flags = memory_new(screen->count * sizeof *flags);
    AUTO_FREE unsigned *ids = memory_new(screen->count * sizeof *ids);
    for (size_t i = 0; i < screen->count; i++) {
        patterns[i] = field_bytes(value_at(rules, i), "find").data;
        flags[i] = HS_FLAG_MULTILINE | HS_FLAG_SINGLEMATCH | HS_FLAG_PREFILTER;
        ids[i] = (unsigned)i;
    }
    hs_compile_error_t *refusal = NULL;
    if (hs_compile_multi(patterns, flags, ids, (unsigned)screen->count, HS_MODE_BLOCK, NULL,
                         &screen->database, &refusal) != HS_SUCCESS) {
        *culprit = refusal && refusal->expression > 0 ? (size_t)refusal->expression : 0;
        error_format(error, "the pattern cannot be used on a stream: %s",
                     refusal ? refusal->message : "no memory");
        hs_free_compile_error(refusal);
        return -1;
    }
    screen->match = pcre2_match_data_create(1, NULL);
    screen->limits = pcre2_match_context_create(NULL);
    if (hs_alloc_scratch(screen->database, &screen->scratch) != HS_SUCCESS || !screen->match ||
        !screen->limits)
        memory_exhausted();
    pcre2_set_match_limit(screen->limits, MATCH_STEP_LIMIT);
    return 0;
}

static int compile_all(struct screen *screen, const value_t *rules, size_t *culprit, struct error *error)
{
    for (size_t i = 0; i < screen->count; i++) {
        *culprit = i;
        screen->rules[i].name = string_copy(field_text_or(value_at(rules, i), "name", ""));
        if (compile_rule(&screen->rules[i], field_bytes(value_at(rules, i), "find"), error) < 0)
            return -1;
        /* Where there is no JIT, PCRE2 interprets. */
        pcre2_jit_compile(screen->rules[i].code, PCRE2_JIT_COMPLETE | PCRE2_JIT_PARTIAL_HARD);
    }
    return screen->count > 0 ? compile_database(screen, rules, culprit, error) : 0;
}

struct screen *screen_compile(const value_t *rules, size_t *culprit, struct error *error)
{
    struct screen *screen = memory_new(sizeof *screen);
    screen->holders = 1;
    screen->count = value_count(rules);
    screen->rules = memory_new(screen->count * sizeof *screen->rules);
    if (compile_all(screen, rules, culprit, error) == 0)
        return screen;
    screen_release(screen);
    return NULL;
}

struct screen *screen_hold(struct screen *screen)
{
    screen->holders++;
    return screen;
}

void screen_release(struct screen *screen)
{
    if (!screen || --screen->holders > 0)
        return;
    for (size_t i = 0; i < screen->count; i++) {
        free(screen->rules[i].name);
        pcre2_code_free(screen->rules[i].code);
    }
    hs_free_scratch(screen->scratch);
    hs_free_database(screen->database);
    pcre2_match_data_free(screen->match);
    pcre2_match_context_free(screen->limits);
    free(screen->rules);
    free(screen);
}

void screen_tally_begin(struct screen_tally *tally, struct screen *screen)
{
    *tally = (struct screen_tally){screen_hold(screen), memory_new(screen->count * sizeof *tally->counts)};
}

void screen_tally_begin_like(struct screen_tally *tally, const struct screen_tally *other)
{
    screen_tally_begin(tally, other->screen);
    tally->mask = other->mask;
}

void screen_tally_write(const struct screen_tally *tally, struct writer *writer)
{
    write_map(writer);
    for (size_t i = 0; tally->screen && i < tally->screen->count; i++) {
        if (tally->counts[i] > 0)
            put_int(writer, tally->screen->rules[i].name, tally->counts[i]);
    }
    if (tally->masked > 0)
        put_int(writer, "(credentials)", tally->masked);
    write_end(writer);
}

void screen_tally_free(struct screen_tally *tally)
{
    screen_release(tally->screen);
    free(tally->counts);
    *tally = (struct screen_tally){0};
}
