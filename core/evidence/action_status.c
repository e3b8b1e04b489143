#include "evidence/action_status.h"

#include "base/memory.h"

#include <string.h>

static const char *const names[] = {
    [STATUS_OK] = "ok",           [STATUS_FAILED] = "failed",   [STATUS_DENIED] = "denied",
    [STATUS_UNKNOWN] = "unknown", [STATUS_PENDING] = "pending", [STATUS_RUNNING] = "running"};

const char *action_status_name(enum action_status status)
{
    return names[status];
}

enum action_status action_status_parse(const char *name)
{
    for (size_t status = STATUS_OK; name && status < COUNT_OF(names); status++) {
        if (strcmp(names[status], name) == 0)
            return (enum action_status)status;
    }
    return STATUS_NONE;
}
