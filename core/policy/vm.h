/* The Lua state, and the budgets under which it runs. A worker has one, for one revision. */
#pragma once

#include "rpc/writer.h"

struct budget {
    int64_t instructions;
    size_t memory;
    int64_t time_ms;
    bool is_mostly_brief;
};

/* Where a run was when its budget ended, if that was in the policy's own code. */
struct vm_failure {
    struct error error;
    char file[256];
    int line;
};

int vm_open(struct vm_failure *failure);

/* Calls one function of lunette.main and writes its result. After a failure, `result` is unusable. */
int vm_run(const char *function, const value_t *argument, struct budget budget, struct writer *result,
           struct vm_failure *failure);

/* From now on every run starts from the present state. */
void vm_freeze(void);
