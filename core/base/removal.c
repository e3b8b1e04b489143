#include "base/removal.h"

#include "base/file.h"

int removal_of_contents(int folder, struct error *error)
{
    AUTO_LISTING *listing = folder_list(folder);
    for (struct dirent *entry; listing && (entry = folder_next(listing));) {
        if (removal_of_tree(folder, entry->d_name, error) < 0)
            return -1;
    }
    return listing ? 0 : error_errno(error, "list a folder");
}

int removal_of_tree(int folder, const char *name, struct error *error)
{
    if (unlinkat(folder, name, 0) == 0 || errno == ENOENT)
        return 0;
    AUTO_CLOSE int inner =
        errno == EISDIR ? openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (inner >= 0 && removal_of_contents(inner, error) < 0)
        return -1;
    return inner < 0 || unlinkat(folder, name, AT_REMOVEDIR) < 0 ? error_errno(error, "remove %s", name) : 0;
}
