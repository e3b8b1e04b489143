/* Preloaded into a launcher: answers as a tmpfs does before Linux 6.6, when a user sets an attribute. */
#include <errno.h>
#include <sys/xattr.h>

int setxattr(const char *path, const char *name, const void *value, size_t size, int flags)
{
    (void)path;
    (void)name;
    (void)value;
    (void)size;
    (void)flags;
    errno = EOPNOTSUPP;
    return -1;
}
