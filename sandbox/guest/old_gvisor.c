/* A tracer that mends two faults of Debian 12's gVisor. It refuses AT_NO_AUTOMOUNT, which `ls` and `stat`
 * pass and which means nothing in a guest. And on a host's socket, `read` and `write` fail with EAGAIN where
 * they should wait, while `recvfrom` and `sendto` work. */
#include "guest/guest.h"

#include "base/memory.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#define FOLLOWED (PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE)

static bool is_socket(pid_t thread, int fd)
{
    AUTO_FREE char *path = string_format("/proc/%d/fd/%d", thread, fd);
    char kind[sizeof "socket:"] = "";
    return readlink(path, kind, sizeof kind - 1) > 0 && strcmp(kind, "socket:") == 0;
}

/* The registers that this changes are ones that no caller of a C function relies on. */
static void mend_call(pid_t thread)
{
    struct user_regs_struct registers;
    struct iovec place = {&registers, sizeof registers};
    enum { GENERAL_REGISTERS = 1 };
    if (ptrace(PTRACE_GETREGSET, thread, GENERAL_REGISTERS, &place) < 0)
        return;
#ifdef __x86_64__
    if (registers.orig_rax == SYS_read || registers.orig_rax == SYS_write) {
        if (!is_socket(thread, (int)registers.rdi))
            return;
        registers.orig_rax = registers.orig_rax == SYS_read ? SYS_recvfrom : SYS_sendto;
        registers.r10 = registers.r8 = registers.r9 = 0;
    }
    *(registers.orig_rax == SYS_statx ? &registers.rdx : &registers.r10) &=
        ~(unsigned long long)AT_NO_AUTOMOUNT;
#else
    if (registers.regs[8] == SYS_statx || registers.regs[8] == SYS_newfstatat)
        registers.regs[registers.regs[8] == SYS_statx ? 2 : 3] &= ~(unsigned long long)AT_NO_AUTOMOUNT;
#endif
    ptrace(PTRACE_SETREGSET, thread, GENERAL_REGISTERS, &place);
}

/* With another real user, the job cannot signal it. */
static _Noreturn void trace(pid_t first, int attached)
{
    int status;
    if (ptrace(PTRACE_SEIZE, first, 0, FOLLOWED) < 0 || setresuid(GUEST_OWN_ID, 0, GUEST_OWN_ID) < 0 ||
        write(attached, "", 1) < 0)
        _exit(1);
    for (pid_t thread; (thread = waitpid(-1, &status, __WALL)) > 0;) {
        int event = status >> 16, number = WSTOPSIG(status);
        if (!WIFSTOPPED(status))
            continue;
        if (event == PTRACE_EVENT_SECCOMP)
            mend_call(thread);
        bool is_group_stop = event == PTRACE_EVENT_STOP && number != SIGTRAP;
        ptrace(is_group_stop ? PTRACE_LISTEN : PTRACE_CONT, thread, 0, (long)(event ? 0 : number));
    }
    _exit(0);
}

/* Stopping at every read and write is slow, so only a job with a network does. */
static int stop_at_faults(bool is_online)
{
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_read, is_online ? 7 : 8, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, is_online ? 6 : 7, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_statx, 0, 2),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, AT_NO_AUTOMOUNT, 3, 4),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_newfstatat, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[3])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, AT_NO_AUTOMOUNT, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(program), program});
}

int old_gvisor_mend(bool is_online, struct error *error)
{
    int attached[2];
    pid_t self = getpid();
    if (fstatat(AT_FDCWD, "/", &(struct stat){0}, AT_NO_AUTOMOUNT) == 0)
        return 0;
    if (pipe2(attached, O_CLOEXEC) < 0)
        return error_errno(error, "create a pipe");
    if (fork() == 0)
        trace(self, attached[1]);
    close(attached[1]);
    bool is_traced = read(attached[0], &(char){0}, 1) == 1;
    close(attached[0]);
    return is_traced && stop_at_faults(is_online) == 0
               ? 0
               : error_errno(error, "adapt to this version of gVisor");
}
