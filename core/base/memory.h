/* Allocation that ends the process when memory runs out. A dead worker fails closed and is restarted. */
#pragma once

#include "base/error.h"

#include <stddef.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

_Noreturn void memory_exhausted(void);

/* Returns zeroed memory. */
void *memory_new(size_t size) __attribute__((returns_nonnull, malloc));
void *memory_resize(void *memory, size_t size) __attribute__((returns_nonnull));
/* Returns freed memory to the kernel, after work that has needed much. */
void memory_give_back(void);

/* For a process with many threads. glibc would let each keep as much as it has once needed. */
void memory_keep_little(void);

/* Copies a string; NULL gives NULL. */
char *string_copy(const char *text);
char *string_format(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
