/* Grouping the changes that a replay finds, in bounded memory. A zeroed report is empty. */
#pragma once

#include "rpc/writer.h"

struct replay_report {
    int64_t replayed;
    int64_t erased;
    int64_t redacted;
    int64_t changed;
    /* A search tree. */
    void *groups;
    size_t group_count;
};

/* Adds one answer of the policy worker. */
void replay_report_add(struct replay_report *report, const value_t *answer);
/* Writes a map with the counts and the `groups`: the most permissive kind first, then the largest. */
void replay_report_write(const struct replay_report *report, struct writer *writer);
void replay_report_free(struct replay_report *report);

/* Prints such a map. */
void replay_report_print(const value_t *written);

#define AUTO_REPLAY_REPORT AUTO(replay_report_free) struct replay_report
