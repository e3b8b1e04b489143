/* One file's part of a diff in git's format, which `git apply` takes. */
#pragma once

#include "change/change.h"

struct patch_side {
    /* NULL where there is no file or link. */
    const char *path;
    struct node node;
};

/* The work done for one diff so far; zeroed at first. Beyond a limit, each further file gets a single hunk
 * from its first changed line to its last. */
struct patch_budget {
    size_t changed_lines;
};

/* Call it before the process is confined. */
void patch_start(void);
/* Tells whether the new content would be written in a form that no person can read. */
bool patch_is_binary(struct span old, struct span new);
/* Both sides are of one kind, if both exist. Two paths make it a rename. */
void patch_write(const struct patch_side *old, const struct patch_side *new, struct patch_budget *budget,
                 struct buffer *out);
