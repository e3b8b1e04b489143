/* Clearing what dead keepers have left: their cgroups, and the applies that they had begun. Either can wait
 * for long on the kernel or a disk, so a process of its own does it. */
#pragma once

#include "host.h"

/* The new process calls `forked` first. It exits with 0, and is the caller's to reap. */
int cleanup_start(const struct host *host, void (*forked)(void *owner), void *owner);
