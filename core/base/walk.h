/* A bounded walk over a folder tree, on descriptors, in name order. It follows no link. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

enum walk_step { WALK_FAILED = -1, WALK_PASS, WALK_ENTER };

struct walk_entry {
    int folder;
    const char *name;
    /* Relative to the top of the walk. */
    const char *path;
    /* DT_REG, DT_DIR and so on. */
    unsigned char type;
};

struct walk {
    enum walk_step (*visit)(void *context, const struct walk_entry *entry, struct error *error);
    /* Called for a folder that was to be entered and is unreadable or too deep. Returns 0 to go on. */
    int (*blocked)(void *context, const struct walk_entry *entry, struct error *error);
    void *context;
};

/* From now on, every walk of this process fails once `milliseconds` have passed or `interrupter` is
 * readable. */
void walk_set_limit(int64_t milliseconds, int interrupter);

int walk_tree(int top, const struct walk *walk, struct error *error);
