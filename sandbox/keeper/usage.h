/* What a sandbox's processes use, read from its /proc. It serves the limits that no cgroup enforces. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The processor time of living processes and of all that they have reaped. */
int64_t usage_cpu_ms(int proc);

bool usage_exceeds_memory(int proc, int64_t limit);
bool usage_of_guest_exceeds_memory(int proc, int64_t limit);
