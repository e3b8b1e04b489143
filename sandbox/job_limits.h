/* A job's limits, as numbers. */
#pragma once

#include "rpc/value.h"

struct job_limits {
    int64_t time_ms;
    /* Zero when only the share of the processors is limited. */
    int64_t cpu_time_ms;
    int64_t millicores;
    int64_t memory;
    int64_t disk;
    int64_t processes;
};

/* Sandboxes are prepared with the language's defaults, so that most jobs need no limit rewritten. */
extern const struct job_limits job_limits_prepared;

struct job_limits job_limits_of(const value_t *job);
