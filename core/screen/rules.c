#include "screen/rules.h"

#include "base/cleanup.h"
#include "base/memory.h"
#include "screen/encoded.h"

#include <string.h>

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

int screen_prepare_rule(struct screen_rule *rule, struct error *error)
{
    int code;
    size_t offset;
    uint32_t groups = 0;
    struct span pattern = field_bytes(rule->declared, "find");
    rule->code = pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size,
                               PCRE2_MULTILINE | PCRE2_ALT_CIRCUMFLEX | PCRE2_NEVER_UTF | PCRE2_NEVER_UCP,
                               &code, &offset, NULL);
    if (!rule->code) {
        PCRE2_UCHAR reason[200];
        pcre2_get_error_message(code, reason, sizeof reason);
        return error_set(error, "the pattern is not a regular expression: %s at offset %zu", (char *)reason,
                         offset);
    }
    pcre2_pattern_info(rule->code, PCRE2_INFO_CAPTURECOUNT, &groups);
    if (field_int(rule->declared, "group", 0) > groups)
        return error_set(error, "the pattern has %u group(s), and group names another", groups);
    /* Where there is no JIT, PCRE2 interprets. */
    pcre2_jit_compile(rule->code, PCRE2_JIT_COMPLETE | PCRE2_JIT_PARTIAL_HARD);
    return 0;
}

int screen_check_rule(const value_t *declared, struct error *error)
{
    struct screen_rule rule = {declared};
    if (!field(declared, "find") || field(declared, "starts"))
        return 0;
    int result = screen_prepare_rule(&rule, error);
    pcre2_code_free(rule.code);
    return result < 0 ? -1 : measure(field_bytes(declared, "find"), &rule.reach, error);
}

static int compile_database(struct screen *screen, const char **patterns, const unsigned *ids, unsigned count,
                            size_t *culprit, struct error *error)
{
    AUTO_FREE unsigned *flags = memory_new(count * sizeof *flags);
    hs_compile_error_t *refusal = NULL;
    for (size_t i = 0; i < count; i++)
        flags[i] = HS_FLAG_MULTILINE | HS_FLAG_SINGLEMATCH | HS_FLAG_PREFILTER;
    if (hs_compile_multi(patterns, flags, ids, count, HS_MODE_BLOCK, NULL, &screen->database, &refusal) !=
        HS_SUCCESS) {
        *culprit = refusal && refusal->expression > 0 ? ids[refusal->expression] : 0;
        error_format(error, "the pattern cannot be used on a stream: %s",
                     refusal ? refusal->message : "no memory");
        hs_free_compile_error(refusal);
        return -1;
    }
    if (hs_alloc_scratch(screen->database, &screen->scratch) != HS_SUCCESS)
        memory_exhausted();
    memory_give_back();
    return 0;
}

int screen_compile(struct screen *screen, size_t *culprit, struct error *error)
{
    AUTO_FREE const char **patterns = memory_new((screen->count + 1) * sizeof *patterns);
    AUTO_FREE unsigned *ids = memory_new((screen->count + 1) * sizeof *ids);
    unsigned count = 0;
    for (size_t i = 0; i < screen->count; i++) {
        struct screen_rule *rule = &screen->rules[i];
        struct span pattern =
            field_bytes(rule->declared, field(rule->declared, "starts") ? "starts" : "find");
        *culprit = i;
        if (!field(rule->declared, "find"))
            continue;
        if (measure(pattern, &rule->reach, error) < 0)
            return -1;
        rule->reach += ANCHOR_REACH;
        patterns[count] = pattern.data;
        ids[count++] = (unsigned)i;
    }
    patterns[count] = ENCODED_START;
    ids[count++] = (unsigned)screen->count;
    return compile_database(screen, patterns, ids, count, culprit, error);
}

struct screen *screen_new(const value_t *rules)
{
    struct screen *screen = memory_new(sizeof *screen);
    *screen = (struct screen){1, .count = value_count(rules), .match = pcre2_match_data_create(10, NULL),
                              .limits = pcre2_match_context_create(NULL)};
    if (!screen->match || !screen->limits)
        memory_exhausted();
    pcre2_set_match_limit(screen->limits, MATCH_STEP_LIMIT);
    document_copy(&screen->declared, rules);
    screen->rules = memory_new(screen->count * sizeof *screen->rules);
    for (size_t i = 0; i < screen->count; i++) {
        const value_t *declared = value_at(&screen->declared.root, i);
        screen->rules[i] =
            (struct screen_rule){declared, field_text_or(declared, "name", ""), field(declared, "scope")};
    }
    return screen;
}

bool screen_needs_consultant(const struct screen *screen)
{
    for (size_t i = 0; i < screen->count; i++) {
        if (field_true(screen->rules[i].declared, "has_function"))
            return true;
    }
    return false;
}

void screen_set_consultant(struct screen *screen, struct screen_consultant consultant)
{
    screen->consultant = consultant;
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
    if (screen->consultant.dismiss)
        screen->consultant.dismiss(screen->consultant.context);
    for (size_t i = 0; i < screen->count; i++)
        pcre2_code_free(screen->rules[i].code);
    hs_free_scratch(screen->scratch);
    hs_free_database(screen->database);
    pcre2_match_data_free(screen->match);
    pcre2_match_context_free(screen->limits);
    document_free(&screen->declared);
    free(screen->rules);
    free(screen);
}
