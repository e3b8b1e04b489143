/* gVisor has set the mounts and the streams up, so little is left. */
#include "guest.h"

#include "base/file.h"
#include "base/memory.h"

#include <sys/mount.h>

static int limit_processes(const value_t *job, struct error *error)
{
    if (mount("cgroup", GUEST_FOLDER, "cgroup", 0, "pids") < 0)
        return error_errno(error, "mount gVisor's cgroups");
    AUTO_CLOSE int cgroup = runner_make_cgroup(GUEST_FOLDER, job, error);
    if (cgroup < 0 || file_control(cgroup, "cgroup.procs", "1", error) < 0)
        return -1;
    return umount2(GUEST_FOLDER, MNT_DETACH) < 0 ? error_errno(error, "hide gVisor's cgroups") : 0;
}

static int run(struct error *error)
{
    AUTO_BUFFER encoded = {0};
    AUTO_DOCUMENT job = {0};
    AUTO_CLOSE int self = open("/proc/self", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (file_read(AT_FDCWD, GUEST_FOLDER "/job", 64 * MIB, &encoded, error) < 0 ||
        document_decode(&job, buffer_span(&encoded), error) < 0)
        return -1;
    if (umount2(GUEST_FOLDER, MNT_DETACH) < 0)
        return error_errno(error, "hide " GUEST_FOLDER);
    if (automount_tolerate(error) < 0 || limit_processes(&job.root, error) < 0)
        return -1;
    return runner_run(&job.root, &(struct fd_list){3, {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}}, self,
                      error);
}

int guest_under_gvisor(struct error *error)
{
    int report = open(GUEST_FOLDER "/report", O_WRONLY | O_CLOEXEC);
    if (report < 0)
        return error_errno(error, "open the report");
    runner_report(report, run(error), error);
    _exit(0);
}
