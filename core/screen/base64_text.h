/* Finding stretches of base64 that decode to ASCII, in which the rules then look too. Such a stretch gives
 * its own alignment away: in each group of four, three characters come from known parts of the alphabet. */
#pragma once

#include "base/buffer.h"

#define ENCODED_FIRST "CDI-Za-f"
#define ENCODED_SECOND "A-HQ-Xg-nw-z0-3"
#define ENCODED_THIRD "ABEFIJMNQRUVYZcdghklopstwx014589"
#define ENCODED_LEAST_GROUPS 4
#define ENCODED_START "(?:[" ENCODED_FIRST "][" ENCODED_SECOND "][" ENCODED_THIRD "][A-Za-z0-9+/_-]){4}"
#define ENCODED_REACH ((size_t)4 * ENCODED_LEAST_GROUPS)
/* It looks so far before a stretch, where a few groups and the end of a line may hold the first of the text.
 */
#define ENCODED_HISTORY 64

struct stretch {
    struct buffer decoded;
    /* Of size_t: where each group starts in the text. */
    struct buffer groups;
    size_t end;
    /* Where it starts in the text. Groups before that may have been released. */
    size_t start;
    /* A long stretch is taken in parts that overlap. What starts here in `decoded` is left to the next part.
     */
    size_t own_size;
};

/* Returns true with the next stretch at or after `*at`, and moves that on. Otherwise leaves it where a
 * stretch may yet begin. */
bool encoded_next(struct span text, bool is_last, size_t *at, struct stretch *stretch);
/* Turns a range of `decoded` into that of the groups which hold it. */
void encoded_locate(const struct stretch *stretch, size_t *start, size_t *end);
void stretch_free(struct stretch *stretch);
