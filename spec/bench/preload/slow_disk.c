/* Preloaded into a launcher: every sync takes 10 ms longer, as on a disk that spins. */
#include <dlfcn.h>
#include <poll.h>
#include <unistd.h>

#define DELAY_MS 10

static int sync_slowly(const char *name, int fd)
{
    poll(NULL, 0, DELAY_MS);
    return ((int (*)(int))dlsym(RTLD_NEXT, name))(fd);
}

int fsync(int fd)
{
    return sync_slowly("fsync", fd);
}

int fdatasync(int fd)
{
    return sync_slowly("fdatasync", fd);
}

int syncfs(int fd)
{
    return sync_slowly("syncfs", fd);
}
