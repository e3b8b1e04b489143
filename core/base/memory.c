#include "base/memory.h"

#include "base/log.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void memory_exhausted(void)
{
    log_line("out of memory");
    _exit(1);
}

void *memory_new(size_t size)
{
    void *memory = calloc(1, size ? size : 1);
    if (!memory)
        memory_exhausted();
    return memory;
}

void *memory_resize(void *memory, size_t size)
{
    void *resized = realloc(memory, size ? size : 1);
    if (!resized)
        memory_exhausted();
    return resized;
}

void memory_give_back(void)
{
    malloc_trim(0);
}

void memory_keep_little(void)
{
    mallopt(M_TRIM_THRESHOLD, 256 * KIB);
    mallopt(M_MMAP_THRESHOLD, MIB);
}

char *string_copy(const char *text)
{
    return text ? memcpy(memory_resize(NULL, strlen(text) + 1), text, strlen(text) + 1) : NULL;
}

char *string_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        memory_exhausted();
    return text;
}
