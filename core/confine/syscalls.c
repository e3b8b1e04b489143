#include "confine/syscalls.h"

#include "base/memory.h"

#include <string.h>

#define AS_BINARY_TREE 2

int syscalls_allow_if(scmp_filter_ctx filter, const char *name, unsigned count,
                      const struct scmp_arg_cmp *conditions, struct error *error)
{
    int number = seccomp_syscall_resolve_name(name);
    if (number < 0)
        return 0;
    int result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, number, count, conditions);
    return result < 0 ? error_set(error, "allow the system call %s: %s", name, strerror(-result)) : 0;
}

int syscalls_begin(scmp_filter_ctx *filter, const char *names, struct error *error)
{
    *filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    if (!*filter || seccomp_attr_set(*filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) < 0 ||
        seccomp_attr_set(*filter, SCMP_FLTATR_CTL_OPTIMIZE, AS_BINARY_TREE) < 0)
        return error_set(error, "this kernel has no seccomp filters");
    AUTO_FREE char *list = string_copy(names);
    char *rest = NULL;
    for (const char *name = strtok_r(list, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        if (syscalls_allow_if(*filter, name, 0, NULL, error) < 0)
            return -1;
    }
    return 0;
}

int syscalls_enforce(scmp_filter_ctx filter, struct error *error)
{
    int result = seccomp_load(filter);
    return result < 0 ? error_set(error, "load the seccomp filter: %s", strerror(-result)) : 0;
}

void syscalls_free(scmp_filter_ctx *filter)
{
    if (*filter)
        seccomp_release(*filter);
    *filter = NULL;
}
