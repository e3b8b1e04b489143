/* Finding every rule's matches in a window that moves along a text. Positions count from the text's start. */
#pragma once

#include "screen/base64_text.h"
#include "screen/rules.h"

/* So much of what has been settled stays in the window, for anchors and base64 to look back at. */
#define FINDER_HISTORY ENCODED_HISTORY

struct match {
    size_t start;
    size_t end;
    size_t rule;
    /* What the rule's function puts in its place, or NULL. */
    char *replacement;
};

struct progress {
    /* No match of this rule that is still to be found starts before here. */
    size_t resume;
    /* Where in the window Vectorscan first saw it end; or 0. */
    size_t seen;
};

struct finder {
    struct screen_tally *tally;
    /* It looks into what base64 held, and does not decode again. */
    bool is_inner;
    /* Whether Vectorscan saw any pattern in the last window. */
    bool has_seen;
    /* Of struct match, in no order. */
    struct buffer matches;
    /* One for each rule, and one for base64. */
    struct progress *progress;
};

void finder_begin(struct finder *finder, struct screen_tally *tally);
/* Sets `settled` to the position before which every match is known. */
int finder_search(struct finder *finder, struct span window, size_t window_start, enum screen_urgency urgency,
                  size_t *settled, struct error *error);
void finder_free(struct finder *finder);
