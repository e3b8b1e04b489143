/* Counts of what the chain holds, by minute, by hour and in all, for charts and metrics. */
#pragma once

#include "store/audit/search_fields.h"

struct tallies {
    struct database *database;
    /* The last record that is counted. */
    int64_t seq;
    int64_t minute;
    size_t count;
    struct tally *of_minute;
};

struct tallies tallies_begin(struct database *database);
/* In the order of the chain. One that has been counted is passed over. */
void tallies_add(struct tallies *tallies, const struct facets *record);
void tallies_end(struct tallies *tallies);
