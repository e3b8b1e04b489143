/* The compiled form of a screen, shared by the files of this folder. */
#pragma once

#include "screen/screen.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <hs.h>
#include <pcre2.h>

struct screen_rule {
    char *name;
    pcre2_code *code;
    /* The longest match, and the bytes after it that an anchor may look at. */
    size_t reach;
};

struct screen {
    size_t holders;
    size_t count;
    struct screen_rule *rules;
    hs_database_t *database;
    hs_scratch_t *scratch;
    pcre2_match_data *match;
    pcre2_match_context *limits;
};
