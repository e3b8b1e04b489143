/* Preloaded into a worker: fails its Nth allocation, write or sync. The file that FAULT_FILE names holds the
 * three counts. It is mapped, since the worker soon loses the right to open it, and so a spec can set a count
 * and see whether it has run out. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

enum kind { ALLOCATION, WRITE, SYNC, KINDS };

static atomic_llong *counts;

__attribute__((constructor)) static void map_counts(void)
{
    const char *path = getenv("FAULT_FILE");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *mapped = mmap(NULL, KINDS * sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED)
        abort();
    close(file);
    counts = mapped;
}

static bool is_due(enum kind kind)
{
    if (!counts || counts[kind] <= 0 || --counts[kind] != 0)
        return false;
    errno = kind == ALLOCATION ? ENOMEM : EIO;
    return true;
}

/* dlsym itself allocates, so these go to the real allocator's own names. */
#define ALLOCATOR(name, parameters, ...)                                                                     \
    void *real_##name parameters __asm__(REAL_PREFIX #name);                                                 \
    void *name parameters                                                                                    \
    {                                                                                                        \
        return is_due(ALLOCATION) ? NULL : real_##name(__VA_ARGS__);                                         \
    }

#define FAILING(kind, type, name, parameters, ...)                                                           \
    type name parameters                                                                                     \
    {                                                                                                        \
        return is_due(kind) ? -1 : ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))(__VA_ARGS__);               \
    }

ALLOCATOR(malloc, (size_t size), size)
ALLOCATOR(calloc, (size_t count, size_t size), count, size)
ALLOCATOR(realloc, (void *memory, size_t size), memory, size)
FAILING(WRITE, ssize_t, write, (int fd, const void *data, size_t size), fd, data, size)
FAILING(WRITE, ssize_t, writev, (int fd, const struct iovec *parts, int count), fd, parts, count)
FAILING(WRITE, ssize_t, pwrite64, (int fd, const void *data, size_t size, off64_t at), fd, data, size, at)
FAILING(WRITE, ssize_t, send, (int fd, const void *data, size_t size, int flags), fd, data, size, flags)
FAILING(WRITE, ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags), fd, message, flags)
FAILING(SYNC, int, fsync, (int fd), fd)
FAILING(SYNC, int, fdatasync, (int fd), fd)
