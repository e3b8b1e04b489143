#include "tiers/tier.h"

#include "base/memory.h"

static int64_t processors_for(int64_t millicores)
{
    int64_t wanted = (millicores + 999) / 1000, present = sysconf(_SC_NPROCESSORS_ONLN);
    return wanted < 1 ? 1 : wanted < present ? wanted : present;
}

struct sandbox_kind tier_kind_for(const value_t *job)
{
    struct job_limits limits = job_limits_of(job);
    enum tier tier = field_is(job, "isolation", "microvm")  ? TIER_MICROVM
                     : field_is(job, "isolation", "gvisor") ? TIER_GVISOR
                                                            : TIER_NAMESPACE;
    struct sandbox_kind kind = {tier, tier != TIER_NAMESPACE || field(job, "image")};
    if (tier == TIER_MICROVM) {
        kind.memory = limits.memory;
        kind.processors = processors_for(limits.millicores);
    }
    return kind;
}

struct sandbox_kind tier_pooled_machine(const struct host *host)
{
    return (struct sandbox_kind){TIER_MICROVM, true, host->vm_memory,
                                 processors_for(job_limits_prepared.millicores)};
}

bool tier_serves(const struct sandbox_kind *prepared, const struct sandbox_kind *wanted)
{
    return prepared->tier == wanted->tier && prepared->is_bare == wanted->is_bare &&
           prepared->memory >= wanted->memory && prepared->processors >= wanted->processors;
}

struct job_limits tier_limits(const struct sandbox_kind *kind, struct job_limits limits)
{
    if (kind->tier == TIER_GVISOR) {
        limits.memory += (int64_t)(64 * MIB);
        limits.processes = 3 * limits.processes + 256;
    } else if (kind->tier == TIER_MICROVM) {
        limits.memory = kind->memory + limits.disk + (int64_t)(512 * MIB);
        limits.processes = kind->processors + 256;
    }
    return limits;
}

/* Only folders that the jail has. */
char *tier_find_program(const char *name)
{
    static const char *const folders[] = {"/usr/local/bin", "/usr/bin", "/usr/lib/qemu", "/usr/libexec"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        char *path = string_format("%s/%s", folders[i], name);
        if (access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

static int require_program(const char *name, const char *package, struct error *error)
{
    AUTO_FREE char *path = tier_find_program(name);
    return path ? 0
                : error_set(error, "%s is not installed; to fix it, install the package %s", name, package);
}

int tier_check(const struct host *host, enum tier tier, struct error *error)
{
    if (tier != TIER_MICROVM)
        return tier == TIER_GVISOR ? require_program("runsc", "runsc", error) : 0;
    AUTO_FREE char *initramfs = string_format("%s/initramfs", host->vm_folder);
    if (require_program("qemu-system-x86_64", "qemu-system-x86", error) < 0 ||
        require_program("virtiofsd", "qemu-system-common or virtiofsd", error) < 0)
        return -1;
    return access(initramfs, R_OK) == 0
               ? 0
               : error_set(error, "there is no guest kernel; to fix it, run `lunette microvm prepare`");
}
