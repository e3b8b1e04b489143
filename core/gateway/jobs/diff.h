/* What is shown of the change that a job has made: its list of files and its diff. Contents are screened
 * before they are compared, so that no hunk can cut a secret in two. */
#pragma once

#include "base/sealed_file.h"
#include "envelope/run.h"
#include "gateway/action.h"

/* Zeroed where there is nothing to show. */
struct diff {
    /* The change as it is stored. */
    struct mapping change;
    /* For people: the diff, and the lists of the files and of what was left out. */
    struct buffer text;
    struct document files;
    struct writer skipped;
    /* All that, encoded for the store. */
    struct writer proposal;
};

/* The size by which diff_make is offloaded. */
size_t diff_cost(const struct run_report *report);
/* If the report has a change: fills `diff`, or blocks the action's output. */
void diff_make(struct diff *diff, struct action *action, const struct run_report *report);
/* The size by which diff_put is offloaded. */
size_t diff_size(const struct diff *diff);
/* Puts `change` into the open map for the agent, and gives `outcome` its payloads. */
void diff_put(struct diff *diff, struct action *action, struct writer *result, struct outcome *outcome);
void diff_free(struct diff *diff);
