/* The compiled form of a screen, shared by the files of this folder. */
#pragma once

#include "screen/screen.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <hs.h>
#include <pcre2.h>

struct screen_rule {
    /* Its entry in the manifest. */
    const value_t *declared;
    const char *name;
    const value_t *scope;
    /* NULL until it is first needed. */
    pcre2_code *code;
    /* Vectorscan reports every match within this many bytes of its start. 0 for a rule that has only fields.
     */
    size_t reach;
};

#define PLAIN_LONGEST 63
#define PLAIN_REMEMBERED 256

struct plain_text {
    unsigned char size;
    char bytes[PLAIN_LONGEST];
};

struct screen {
    size_t holders;
    struct document declared;
    size_t count;
    struct screen_rule *rules;
    /* NULL until it is first needed. Its last pattern, with the id `count`, finds text in base64. */
    hs_database_t *database;
    hs_scratch_t *scratch;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    struct screen_consultant consultant;
    /* Texts in which no pattern was seen, each at the place of its hash. */
    struct plain_text harmless[PLAIN_REMEMBERED];
};

int screen_prepare_rule(struct screen_rule *rule, struct error *error);

/* Counts a match of the rule. Returns 1 if it is to be replaced, 0 if it stays, and -1 if all is withheld. */
int tally_count(struct screen_tally *tally, size_t rule, struct error *error);
/* Appends what stands in the place of a match. */
void tally_write_marker(const struct screen_tally *tally, size_t rule, struct span matched,
                        struct buffer *out);
