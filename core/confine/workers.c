#include "confine/workers.h"

#include "confine/landlock.h"
#include "confine/privileges.h"
#include "confine/syscalls.h"

#include <sched.h>

#define EVERY_WORKER                                                                                         \
    "brk mmap munmap mremap madvise mprotect futex write recvmsg sendmsg poll ppoll close clock_gettime "    \
    "gettimeofday rt_sigaction rt_sigprocmask rt_sigreturn restart_syscall exit exit_group "

static const char policy_calls[] = EVERY_WORKER "setitimer";

static const char gateway_calls[] = EVERY_WORKER
    "read readv writev pread64 pwrite64 lseek openat fstat newfstatat fcntl ioctl fsync fdatasync "
    "ftruncate unlink unlinkat fchmod fchown access faccessat readlink readlinkat pipe2 eventfd2 "
    "epoll_ctl epoll_wait epoll_pwait accept4 getsockopt setsockopt shutdown getrandom getpid "
    "gettid getuid geteuid set_robust_list rseq sched_yield nanosleep clock_nanosleep";

static int confine_files(const char *writable_folder, struct error *error)
{
    struct landlock ruleset;
    if (landlock_begin(&ruleset, 1, error) < 0 ||
        (writable_folder && landlock_allow(&ruleset, writable_folder, LANDLOCK_WRITE, error) < 0) ||
        privileges_drop(error) < 0)
        return -1;
    return landlock_enforce(&ruleset, error);
}

int confine_policy_worker(struct error *error)
{
    AUTO_FILTER filter = NULL;
    if (confine_files(NULL, error) < 0 || syscalls_begin(&filter, policy_calls, error) < 0)
        return -1;
    return syscalls_enforce(filter, error);
}

int confine_gateway(const char *store_folder, struct error *error)
{
    AUTO_FILTER filter = NULL;
    struct scmp_arg_cmp only_threads = SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD);
    if (confine_files(store_folder, error) < 0 || syscalls_begin(&filter, gateway_calls, error) < 0 ||
        syscalls_allow_if(filter, "clone", 1, &only_threads, error) < 0)
        return -1;
    return syscalls_enforce(filter, error);
}
