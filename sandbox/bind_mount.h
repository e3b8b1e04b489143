/* Bringing the host's files into a root that a keeper builds. Paths are relative to the keeper's current
 * folder. */
#pragma once

#include "host.h"

#include <sys/mount.h>

#define SHARE_READ_ONLY (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define SHARE_DEVICE (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID)

/* What covers a path. */
#define SHARE_EMPTY_FOLDER "empty"
#define SHARE_EMPTY_FILE "empty-file"

/* On a target that exists. */
int share_mount(const char *source, const char *target, uint64_t restrictions, struct error *error);
/* Makes the target, and copies a link as it is. A source that is missing is passed over. */
int share_path(const char *source, const char *target, uint64_t restrictions, struct error *error);

int share_devices(const char *root, struct error *error);
/* The host's programs and libraries, without the daemon's own files. */
int share_system(const struct host *host, const char *root, struct error *error);
