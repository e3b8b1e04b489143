#include "tiers/jail.h"

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "bind_mount.h"
#include "confine/syscalls.h"
#include "guest/guest.h"
#include "root.h"

#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#define LOG_END_SIZE 300

static int mount_scratch(const struct host *host, const char *path, unsigned long flags, struct error *error)
{
    AUTO_FREE char *options =
        string_format("mode=0755,size=64m,nr_inodes=1024,uid=%u,gid=%u", host->job_id, host->job_id);
    if (folder_make(AT_FDCWD, path, 0755, error) < 0)
        return -1;
    return mount("jail", path, "tmpfs", MS_NOSUID | flags, options) < 0 ? error_errno(error, "mount %s", path)
                                                                        : 0;
}

/* The job's user is in no group of the host's, so root gives it a node of its own. */
static int add_kvm(const struct host *host, struct error *error)
{
    struct stat device;
    if (!host->privileged || stat("/dev/kvm", &device) < 0 || mount_scratch(host, "kvm", 0, error) < 0 ||
        mknod("kvm/kvm", S_IFCHR | 0600, device.st_rdev) < 0 ||
        chown("kvm/kvm", host->job_id, host->job_id) < 0)
        return bind_path("/dev/kvm", JAIL "/dev/kvm", BIND_DEVICE, error);
    return bind_path("kvm/kvm", JAIL "/dev/kvm", BIND_DEVICE, error);
}

static int add_guest(const struct host *host, enum tier tier, struct error *error)
{
    if (tier == TIER_MICROVM)
        return add_kvm(host, error) < 0 ? -1
                                        : bind_path(host->vm_folder, JAIL JAIL_GUEST, BIND_READ_ONLY, error);
    if (folder_make(AT_FDCWD, ROOT GUEST_FOLDER, 0755, error) < 0 ||
        mount_scratch(host, JAIL JAIL_GUEST, MS_NODEV, error) < 0)
        return -1;
    return bind_path(host->guest_program, JAIL JAIL_GUEST "/init", BIND_READ_ONLY, error);
}

int jail_build(const struct host *host, enum tier tier, struct error *error)
{
    if (folder_make(AT_FDCWD, JAIL "/proc", 0755, error) < 0 || bind_system(host, JAIL, error) < 0 ||
        bind_devices(JAIL, error) < 0 || mount_scratch(host, JAIL "/tmp", MS_NODEV, error) < 0 ||
        mount_scratch(host, JAIL JAIL_RUN, MS_NODEV, error) < 0 || add_guest(host, tier, error) < 0)
        return -1;
    return bind_path(ROOT, JAIL JAIL_JOB, 0, error);
}

/* virtiofsd insists on leaving its groups, which no user namespace of an ordinary user's can. */
static int feign_leaving_groups(struct error *error)
{
    AUTO_FILTER filter = seccomp_init(SCMP_ACT_ALLOW);
    if (!filter || seccomp_rule_add(filter, SCMP_ACT_ERRNO(0), SCMP_SYS(setgroups), 0) < 0)
        return error_set(error, "cannot compile a seccomp filter");
    return syscalls_enforce(filter, error);
}

int jail_become_root(const struct host *host, struct error *error)
{
    (void)host;
    AUTO_FREE char *map = string_format("0 %d 1", JOB_ID);
    /* Until it is dumpable, its files in /proc are not its own. */
    if (prctl(PR_SET_DUMPABLE, 1) < 0 || unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return error_errno(error, "create a user namespace within the sandbox");
    if (file_control(AT_FDCWD, "/proc/self/uid_map", map, error) < 0 ||
        file_control(AT_FDCWD, "/proc/self/gid_map", map, error) < 0)
        return -1;
    return feign_leaving_groups(error);
}

int jail_open_log(void)
{
    return open(JAIL_LOG, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

static int execute(const struct host *host, const struct jailed *program, struct error *error)
{
    AUTO_FREE char *path = tier_find_program(program->argv[0]);
    int moved[COUNT_OF(program->fds)];
    for (int number = 1; number < SIGSYS; number++)
        signal(number, SIG_DFL);
    for (size_t i = 0; i < program->fd_count; i++)
        moved[i] = fcntl(program->fds[i], F_DUPFD_CLOEXEC, (int)program->fd_count);
    if (program->confine && program->confine(host, error) < 0)
        return -1;
    for (size_t i = 0; i < program->fd_count; i++)
        dup2(moved[i], (int)i);
    execve(path ? path : "", (char **)program->argv, (char *[]){"PATH=/usr/local/bin:/usr/bin:/bin", NULL});
    return error_errno(error, "run %s", program->argv[0]);
}

pid_t jail_start(const struct host *host, const struct jailed *program, struct error *error)
{
    AUTO_CLOSE int log = jail_open_log();
    pid_t child = fork();
    if (child != 0)
        return child < 0 ? error_errno(error, "start %s", program->argv[0]) : child;
    execute(host, program, error);
    file_write_all(log, span_of(error->text));
    _exit(127);
}

/* Whatever runs in the jail can write the log, or put something else in its place. */
int jail_explain(const char *failure, struct error *error)
{
    AUTO_CLOSE int log = open(JAIL_LOG, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_BUFFER shown = {0};
    char end[LOG_END_SIZE];
    off_t size = lseek(log, 0, SEEK_END);
    ssize_t count = pread(log, end, sizeof end, size > LOG_END_SIZE ? size - LOG_END_SIZE : 0);
    utf8_escape(&shown, (struct span){end, count > 0 ? (size_t)count : 0}, false);
    return error_set(error, "%s%s%.600s", failure, shown.size > 0 ? ": " : "", buffer_text(&shown));
}
