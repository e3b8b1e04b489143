/* Preloaded into a process: holds any thread that reads or writes a marker, for as long as a spec likes, and
 * counts syncs. The file that HOLD_FILE names is mapped, since a worker soon loses the right to open it. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum call { NONE, READ, PREAD, PWRITE };

/* spec/support/hold_io.lua has the same layout. */
static struct {
    atomic_llong syncs;
    /* The latest round in which a thread was held. */
    atomic_llong held_round;
    /* The spec counts it up for each new hold, which lets go of the one before. */
    atomic_llong round;
    atomic_llong call;
    char marker[64];
} * shared;

__attribute__((constructor)) static void map_shared(void)
{
    const char *path = getenv("HOLD_FILE");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *mapped = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED)
        abort();
    close(file);
    shared = mapped;
}

static ssize_t hold(enum call call, const void *data, ssize_t size)
{
    long long round = shared ? shared->round : 0;
    if (!shared || shared->call != call || size <= 0 ||
        !memmem(data, (size_t)size, shared->marker, strnlen(shared->marker, sizeof shared->marker)))
        return size;
    shared->held_round = round;
    while (shared->round == round)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return size;
}

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

ssize_t read(int fd, void *data, size_t size)
{
    return hold(READ, data, REAL(read)(fd, data, size));
}

ssize_t pread64(int fd, void *data, size_t size, off64_t at)
{
    return hold(PREAD, data, REAL(pread64)(fd, data, size, at));
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t at)
{
    hold(PWRITE, data, (ssize_t)size);
    return REAL(pwrite64)(fd, data, size, at);
}

int fdatasync(int fd)
{
    shared->syncs++;
    return REAL(fdatasync)(fd);
}

int fsync(int fd)
{
    shared->syncs++;
    return REAL(fsync)(fd);
}
