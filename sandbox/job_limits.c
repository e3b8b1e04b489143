#include "job_limits.h"

#include "base/memory.h"

const struct job_limits job_limits_prepared = {
    .time_ms = 60000, .millicores = 2000, .memory = 1024 * MIB, .disk = 512 * MIB, .processes = 512};

static int64_t thousandths(const value_t *limits, const char *name)
{
    return (int64_t)(value_number(field(limits, name), 0) * 1000);
}

struct job_limits job_limits_of(const value_t *job)
{
    const value_t *limits = field(job, "limits");
    /* To the kernel a size of zero means no limit, so a missing one becomes the smallest instead. */
    return (struct job_limits){.time_ms = thousandths(limits, "time"),
                               .cpu_time_ms = thousandths(limits, "cpu_time"),
                               .millicores = thousandths(limits, "cpu"),
                               .memory = field_int(limits, "memory", 1),
                               .disk = field_int(limits, "disk", 1),
                               .processes = field_int(limits, "processes", 1)};
}
