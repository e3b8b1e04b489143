/* Building seccomp allow-lists. A call that is not listed fails with ENOSYS, which libraries fall back from.
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

#include <seccomp.h>

/* Starts a filter that allows `names`, separated by spaces. Names this architecture lacks are skipped. */
int syscalls_begin(scmp_filter_ctx *filter, const char *names, struct error *error);
/* Allows one call when `count` conditions on its arguments hold. */
int syscalls_allow_if(scmp_filter_ctx filter, const char *name, unsigned count,
                      const struct scmp_arg_cmp *conditions, struct error *error);
int syscalls_enforce(scmp_filter_ctx filter, struct error *error);
void syscalls_free(scmp_filter_ctx *filter);

#define AUTO_FILTER AUTO(syscalls_free) scmp_filter_ctx
