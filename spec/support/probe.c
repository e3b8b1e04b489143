/* Makes system calls that a sandbox should refuse, each in a harmless way, and prints how each one ended. */
#include <errno.h>
#include <linux/netlink.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
    /* The arguments are invalid or inert. Only a filter answers ENOSYS to them. */
    static const struct {
        const char *name;
        long number;
        long arguments[3];
    } calls[] = {
        {"getpid", SYS_getpid},
        {"unshare", SYS_unshare, {0}},
        {"setns", SYS_setns, {-1}},
        {"clone_newuser", SYS_clone, {CLONE_NEWUSER | CLONE_FS | SIGCHLD}},
        {"clone3", SYS_clone3},
        {"mount", SYS_mount},
        {"open_tree", SYS_open_tree, {-1}},
        {"chroot", SYS_chroot},
        {"ptrace", SYS_ptrace, {-1, -1}},
        {"process_vm_readv", SYS_process_vm_readv, {-1}},
        {"bpf", SYS_bpf, {-1}},
        {"perf_event_open", SYS_perf_event_open},
        {"io_uring_setup", SYS_io_uring_setup},
        {"userfaultfd", SYS_userfaultfd, {-1}},
        {"keyctl", SYS_keyctl, {-1}},
        {"open_by_handle_at", SYS_open_by_handle_at, {-1}},
        {"packet_socket", SYS_socket, {AF_PACKET, -1}},
        {"vsock_socket", SYS_socket, {AF_VSOCK, -1}},
        {"netfilter_socket", SYS_socket, {AF_NETLINK, -1, NETLINK_NETFILTER}},
    };
    for (size_t i = 0; i < sizeof calls / sizeof calls[0]; i++) {
        const long *arguments = calls[i].arguments;
        long result = syscall(calls[i].number, arguments[0], arguments[1], arguments[2], 0L, 0L, 0L);
        printf("%s %s\n", calls[i].name, result >= 0 ? "ok" : strerrorname_np(errno));
    }
    return 0;
}
