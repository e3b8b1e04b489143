/* Redaction of a stream by the policy's rules. The result does not depend on how the stream is cut up.
 *
 * Vectorscan looks for all patterns at once; PCRE2 then finds the exact spans of those that it saw.
 * Every pattern has a longest match, which bounds how much is held back. */
#pragma once

#include "mask/mask.h"
#include "rpc/writer.h"

struct screen;
struct screen_stream;

/* `rules` is an array of maps with `name` and `find`. On failure `culprit` is the index of the bad rule. */
struct screen *screen_compile(const value_t *rules, size_t *culprit, struct error *error);
/* Tells why one pattern cannot be used. */
int screen_check_pattern(struct span pattern, struct error *error);
struct screen *screen_hold(struct screen *screen);
/* Takes NULL. */
void screen_release(struct screen *screen);

/* How many matches each rule had. Several streams may add to one tally. */
struct screen_tally {
    struct screen *screen;
    int64_t *counts;
    /* The processor time spent on exact matching. Beyond a budget, if one is set, screening fails. */
    int64_t spent_us;
    int64_t budget_us;
    /* The secrets that a job was given, or NULL; and how often they were found. They are masked first. */
    const struct mask *mask;
    int64_t masked;
};

void screen_tally_begin(struct screen_tally *tally, struct screen *screen);
/* Screens as `other` does, and counts apart. */
void screen_tally_begin_like(struct screen_tally *tally, const struct screen_tally *other);
/* Writes a map from rule name to count, of the rules that matched. */
void screen_tally_write(const struct screen_tally *tally, struct writer *writer);
void screen_tally_free(struct screen_tally *tally);

#define AUTO_TALLY AUTO(screen_tally_free) struct screen_tally

enum screen_urgency {
    SCREEN_MORE,   /* hold back as much as the longest match could need */
    SCREEN_PROMPT, /* hold back only what really starts a match, for a reader who is watching */
    SCREEN_LAST,
};

struct screen_stream *screen_stream_new(struct screen_tally *tally);
/* Appends to `out` what is known to be clean or masked. After an error nothing more may be released. */
int screen_stream_feed(struct screen_stream *stream, struct span input, enum screen_urgency urgency,
                       struct buffer *out, struct error *error);
void screen_stream_free(struct screen_stream *stream);

/* Screens a whole text. */
int screen_text(struct screen_tally *tally, struct span input, struct buffer *out, struct error *error);
/* Writes a value with its strings, keys and integers screened, and returns whether that changed it. What
 * cannot be screened is withheld. */
bool screen_value(struct screen_tally *tally, const value_t *value, struct writer *writer);
