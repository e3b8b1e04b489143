#include "workspace/ownership.h"

#include "base/file.h"
#include "workspace/copy.h"
#include "workspace/owner_map.h"

#include <sys/mount.h>
#include <sys/stat.h>

#define COPY_OPTIONS "mode=0755,size=4g"

int ownership_remap(const struct host *host, int source, const char *target, struct error *error)
{
    struct stat status;
    if (fstat(source, &status) < 0)
        return error_errno(error, "read the owner");
    int map = owner_map_get(host, status.st_uid, status.st_gid, error);
    if (map < 0)
        return -1;
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_RDONLY,
                                    .userns_fd = (unsigned)map};
    AUTO_CLOSE int tree = open_tree(source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0 ||
        move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_errno(error, "map the owner");
    return 0;
}

int ownership_copy(const struct host *host, int source, int hidden, const char *target, struct error *error)
{
    if (mount("tmpfs", target, "tmpfs", MS_NOSUID | MS_NODEV, COPY_OPTIONS) < 0)
        return error_errno(error, "make room for a copy");
    return copy_tree(host, source, hidden, target, error);
}
