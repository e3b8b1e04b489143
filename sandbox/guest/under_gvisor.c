/* gVisor has set the mounts and the streams up, so little is left. */
#include "guest/guest.h"

#include "base/file.h"
#include "base/memory.h"

#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* Mounted over the guest's own folder, which it hides, and then hidden itself. */
static int limit_processes(const value_t *job, struct error *error)
{
    if (mount("cgroup", GUEST_FOLDER, "cgroup", 0, "pids") < 0)
        return error_errno(error, "mount gVisor's cgroups");
    AUTO_CLOSE int cgroup = runner_make_cgroup(GUEST_FOLDER, job, error);
    if (cgroup < 0 || file_control(cgroup, "cgroup.procs", "0", error) < 0)
        return -1;
    return mount("empty", GUEST_FOLDER, "tmpfs", MS_RDONLY, NULL) < 0
               ? error_errno(error, "hide " GUEST_FOLDER)
               : 0;
}

static int run(const value_t *job, struct error *error)
{
    AUTO_CLOSE int self = open("/proc/self", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (limit_processes(job, error) < 0)
        return -1;
    return runner_run(job, &(struct fd_list){3, {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}}, self, error);
}

/* gVisor lets a job kill any process of its own user, even the first. So this one becomes another's. */
int guest_under_gvisor(struct error *error)
{
    int report = open(GUEST_FOLDER "/report", O_WRONLY | O_APPEND | O_CLOEXEC), status = 0;
    AUTO_BUFFER encoded = {0};
    AUTO_DOCUMENT job = {0};
    if (report < 0)
        return error_errno(error, "open the report");
    if (file_read(AT_FDCWD, GUEST_FOLDER "/job", 64 * MIB, &encoded, error) < 0 ||
        document_decode(&job, buffer_span(&encoded), error) < 0 ||
        old_gvisor_mend(field_true(&job.root, "is_online"), error) < 0)
        return -1;
    /* It is gVisor's own memory, which `disk` does not bound. */
    if (chmod("/dev", 0755) < 0 || chown("/dev", GUEST_OWN_ID, GUEST_OWN_ID) < 0)
        return error_errno(error, "close /dev to the job");
    guest_link_write(report, GUEST_READY, span_of(GUEST_PROTOCOL));
    pid_t runner = fork();
    if (runner == 0) {
        runner_report(report, run(&job.root, error), error);
        _exit(0);
    }
    if (runner < 0 || setresuid(GUEST_OWN_ID, GUEST_OWN_ID, GUEST_OWN_ID) < 0)
        return error_errno(error, "start the job");
    while (wait(&status) != runner)
        continue;
    if (WIFSIGNALED(status))
        runner_report(report, 128 + WTERMSIG(status), error);
    _exit(0);
}
