/* Scope-bound memory and descriptors. Never use these across a Lua call that can raise. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static inline void cleanup_memory(void *pointer)
{
    free(*(void **)pointer);
}

/* Closes *fd if it is open, and keeps errno for the caller's error report. */
static inline void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

/* Hands a descriptor over to a new owner. */
static inline int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

#define AUTO(function) __attribute__((cleanup(function)))
#define AUTO_FREE AUTO(cleanup_memory)
#define AUTO_CLOSE AUTO(fd_close)
