#include "guest/guest.h"

#include "base/file.h"
#include "base/memory.h"
#include "confine/privileges.h"
#include "host.h"
#include "init/command.h"

#include <sched.h>
#include <sys/resource.h>

#define MAX_OPEN_FILES 16384

int runner_make_cgroup(const char *hierarchy, const value_t *job, struct error *error)
{
    AUTO_FREE char *path = string_format("%s/job", hierarchy);
    AUTO_FREE char *processes = string_format("%lld", (long long)job_limits_of(job).processes + 1);
    if (folder_make(AT_FDCWD, path, 0755, error) < 0)
        return -1;
    AUTO_CLOSE int cgroup = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return file_control(cgroup, "pids.max", processes, error) < 0 ? -1 : fd_take(&cgroup);
}

/* To the guest's kernel, the job's files are root's: the host can give its file server only one user. A user
 * namespace makes that user the job's usual one. */
static int become_job(int self, struct error *error)
{
    AUTO_FREE char *map = string_format("%d 0 1", JOB_ID);
    struct error ignored;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){MAX_OPEN_FILES, MAX_OPEN_FILES});
    if (unshare(CLONE_NEWUSER) < 0)
        return error_errno(error, "create the guest's user namespace");
    /* gVisor has no such file, and needs none. */
    file_control(self, "setgroups", "deny", &ignored);
    if (file_control(self, "uid_map", map, error) < 0 || file_control(self, "gid_map", map, error) < 0)
        return -1;
    return privileges_drop(error);
}

int runner_run(const value_t *job, const struct fd_list *streams, int self, struct error *error)
{
    pid_t command = become_job(self, error) < 0 ? -1 : command_start(job, streams, error);
    return command < 0 ? -1 : command_await(command);
}

void runner_report(int fd, int exit_code, const struct error *error)
{
    char code = (char)exit_code;
    if (exit_code < 0)
        guest_link_write(fd, GUEST_FAILED, span_of(error->text));
    else
        guest_link_write(fd, GUEST_EXITED, (struct span){&code, 1});
}
