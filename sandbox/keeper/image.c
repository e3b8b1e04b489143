#include "keeper/image.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/reader.h"
#include "bind_mount.h"
#include "crypto/crypto.h"
#include "root.h"

#include <string.h>
#include <sys/stat.h>

/* The entries of the folders that both the root and the image have. Each costs a mount or a link. */
#define MOST_MERGED 4096

static char *path_in(const struct host *host, const char *image, const char *name, struct error *error)
{
    struct span digits = span_of(image);
    struct digest digest = {0};
    bool is_digest = reader_skip(&digits, "sha256:") && digest_parse(&digest, digits);
    char *path = string_format("%s/%s/%s", host->images, digest_hex(&digest).text, name);
    if (is_digest && access(path, F_OK) == 0)
        return path;
    free(path);
    error_format(error, "the image %s is not on this host; `lunette image import` adds one", image);
    return NULL;
}

int image_put_variables(const struct host *host, const char *image, struct writer *variables,
                        struct error *error)
{
    AUTO_FREE char *path = path_in(host, image, "env", error);
    AUTO_BUFFER all = {0};
    if (!path || file_read(AT_FDCWD, path, MIB, &all, error) < 0)
        return -1;
    for (size_t at = 0; at < all.size; at += strlen(all.data + at) + 1) {
        struct span value = span_of(buffer_text(&all) + at);
        AUTO_FREE char *name = span_copy(reader_until(&value, "="));
        if (*name && reader_skip(&value, "=") && strcmp(name, "HOME") != 0)
            put_binary(variables, name, value);
    }
    return 0;
}

/* One that the keeper has made in the root itself, and not a mount such as the workspace. */
static bool is_own_folder(const char *path)
{
    struct statx status;
    return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_TYPE, &status) == 0 && S_ISDIR(status.stx_mode) &&
           !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT) && strcmp(path, ROOT "/dev") != 0 &&
           strcmp(path, ROOT "/proc") != 0;
}

static int merge(const char *from, const char *into, size_t *room, struct error *error)
{
    AUTO_LISTING *listing = opendir(from);
    if (!listing)
        return error_errno(error, "read the image");
    for (struct dirent *entry; (entry = folder_next(listing));) {
        AUTO_FREE char *source = string_format("%s/%s", from, entry->d_name);
        AUTO_FREE char *target = string_format("%s/%s", into, entry->d_name);
        struct stat status;
        if ((*room)-- == 0)
            return error_set(error, "the image has too many entries beside the sandbox's own files");
        if (lstat(target, &status) < 0
                ? bind_path(source, target, BIND_READ_ONLY, error) < 0
                : is_own_folder(target) && lstat(source, &status) == 0 && S_ISDIR(status.st_mode) &&
                      merge(source, target, room, error) < 0)
            return -1;
    }
    return 0;
}

int image_merge(const struct host *host, const char *image, struct error *error)
{
    AUTO_FREE char *tree = path_in(host, image, "root", error);
    return tree ? merge(tree, ROOT, &(size_t){MOST_MERGED}, error) : -1;
}
