/* The kinds of sandbox. gVisor and a microVM run inside a namespace sandbox, which is their jail. */
#pragma once

#include "host.h"

enum tier { TIER_NAMESPACE, TIER_GVISOR, TIER_MICROVM, TIER_COUNT };

#define PLATFORM_SIZE 16

/* All that is fixed when a sandbox is prepared. */
struct sandbox_kind {
    enum tier tier;
    /* Its root gets its programs only with the job. */
    bool is_bare;
    /* Of a microVM. */
    int64_t memory;
    int64_t processors;
    /* What the tier runs on, such as ptrace or kvm; empty until a sandbox has found that out. */
    char platform[PLATFORM_SIZE];
};

struct sandbox_kind tier_kind_for(const value_t *job);
struct sandbox_kind tier_pooled_machine(const struct host *host);
bool tier_serves(const struct sandbox_kind *prepared, const struct sandbox_kind *wanted);
/* The job's limits, with room for the tier itself. The guest holds the job to its own. */
struct job_limits tier_limits(const struct sandbox_kind *kind, struct job_limits limits);

/* Fails, and names the fix, if a file that the tier needs is missing. */
int tier_check(const struct host *host, enum tier tier, struct error *error);
/* Returns the path of one of the tiers' programs, which the caller frees; or NULL. */
char *tier_find_program(const char *name);
