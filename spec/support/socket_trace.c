/* Preloaded into a worker: appends all that it receives to the file that SOCKET_TRACE names. Its children's
 * messages are left out. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static pid_t worker;

__attribute__((constructor)) static void note_worker(void)
{
    worker = getpid();
}

ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    ssize_t count = ((__typeof__(recvmsg) *)dlsym(RTLD_NEXT, "recvmsg"))(fd, message, flags);
    const char *path = getenv("SOCKET_TRACE");
    if (count <= 0 || !path || getpid() != worker)
        return count;
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (write(file, message->msg_iov[0].iov_base, (size_t)count) != count)
        abort();
    close(file);
    return count;
}
