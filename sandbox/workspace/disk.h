/* Getting an apply's writes onto the disk with few syncs, and without crowding out those of the store. */
#pragma once

#include "base/buffer.h"

/* Tells whether one syncfs should take the place of an fsync for each of `count` paths beneath `directory`.
 */
bool disk_should_sync_whole(int directory, size_t count);

/* Writes a new file from its start. Large content goes to the disk a piece at a time, so that another
 * process's sync never waits behind all of it. This makes nothing durable. On failure errno tells why. */
int disk_write(int file, struct span content);
