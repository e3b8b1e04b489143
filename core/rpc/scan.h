/* Finds the end of a msgpack value and bounds it, without allocating.
 * msgpack-c allocates for a claimed count before any element arrives, so it only sees what passed here. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

#define SCAN_MAX_DEPTH 32

struct scan_limits {
    size_t bytes;
    size_t values;
};

/* Zeroed for each new value. After SCAN_COMPLETE, `offset` is the value's size. */
struct scan {
    size_t offset;
    size_t announced;
    size_t depth;
    uint64_t remaining[SCAN_MAX_DEPTH];
};

enum scan_result { SCAN_COMPLETE, SCAN_NEEDS_MORE, SCAN_REFUSED };

/* `input` starts at the value's first byte each time; work already done is not repeated. */
enum scan_result scan_continue(struct scan *scan, struct span input, struct scan_limits limits,
                               struct error *error);
