/* The compiled form of a screen, shared by the files of this folder. */
#pragma once

#include "screen/screen.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <hs.h>
#include <pcre2.h>
#include <pthread.h>
#include <stdatomic.h>

struct screen_rule {
    /* Its entry in the manifest. */
    const value_t *declared;
    const char *name;
    const value_t *scope;
    /* For a shipped detector, NULL until it is first needed. */
    _Atomic(pcre2_code *) code;
    /* Vectorscan reports every match within this many bytes of its start. 0 for a rule that has only fields.
     */
    size_t reach;
};

struct screen {
    atomic_size_t holders;
    struct document declared;
    size_t count;
    struct screen_rule *rules;
    /* NULL until it is first needed. Its last pattern, with the id `count`, finds text in base64. */
    hs_database_t *database;
    pcre2_match_context *limits;
    bool has_functions;
    struct screen_evaluator evaluator;
    pthread_mutex_t scratch_lock;
    struct scratch *idle_scratch;
};

/* Compiles the rule's exact pattern, unless that has been done. */
int screen_prepare_rule(struct screen_rule *rule, struct error *error);

/* Counts a match of the rule. Returns 1 if it is to be replaced, 0 if it stays, and -1 if all is withheld. */
int tally_count(struct screen_tally *tally, size_t rule, struct error *error);
/* Appends what stands in the place of a match. */
void tally_write_marker(const struct screen_tally *tally, size_t rule, struct span matched,
                        struct buffer *out);
