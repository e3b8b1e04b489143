#include "cli/commands/image_digest.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/walk.h"

#include <limits.h>
#include <sys/stat.h>

static int hash_file(const struct walk_entry *entry, int *kind, struct digest *hash, struct error *error)
{
    static char block[64 * KIB];
    AUTO_CLOSE int file = file_open_beneath(entry->folder, entry->name, O_RDONLY);
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0)
        return error_errno(error, "open %s", entry->path);
    struct crypto_hasher *hasher = crypto_hash_begin();
    ssize_t count;
    while ((count = read(file, block, sizeof block)) > 0)
        crypto_hash_add(hasher, (struct span){block, (size_t)count});
    *hash = crypto_hash_end(hasher);
    *kind = status.st_mode & 0111 ? 'x' : 'f';
    return count < 0 ? error_errno(error, "read %s", entry->path) : 0;
}

/* No import sets these, so one that has them has been altered. */
static bool has_unsafe_mode(const struct walk_entry *entry)
{
    struct stat status;
    return fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
           (!S_ISLNK(status.st_mode) && status.st_mode & (S_ISUID | S_ISGID | S_IWGRP | S_IWOTH));
}

static enum walk_step add_to_manifest(void *hasher, const struct walk_entry *entry, struct error *error)
{
    AUTO_BUFFER line = {0};
    int kind = entry->type == DT_DIR ? 'd' : entry->type == DT_LNK ? 'l' : '?';
    char target[PATH_MAX] = "";
    struct digest hash;
    if (entry->type == DT_REG && hash_file(entry, &kind, &hash, error) < 0)
        return WALK_FAILED;
    if (entry->type == DT_LNK && readlinkat(entry->folder, entry->name, target, sizeof target - 1) < 0)
        return error_errno(error, "read %s", entry->path);
    buffer_format(&line, "%c%s%c%s%c", has_unsafe_mode(entry) ? '?' : kind, entry->path, 0,
                  entry->type == DT_REG ? digest_hex(&hash).text : target, 0);
    crypto_hash_add(hasher, buffer_span(&line));
    return kind == 'd' ? WALK_ENTER : WALK_PASS;
}

static int refuse_blocked(void *context, const struct walk_entry *entry, struct error *error)
{
    (void)context;
    return error_set(error, "%.300s is too deep, or cannot be read", entry->path);
}

int image_digest(const char *folder, struct digest *digest, struct error *error)
{
    AUTO_FREE char *tree = string_format("%s/root", folder);
    AUTO_FREE char *listed = string_format("%s/env", folder);
    AUTO_CLOSE int root = open(tree, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_BUFFER variables = {0};
    struct crypto_hasher *hasher = crypto_hash_begin();
    int result = file_read(AT_FDCWD, listed, MIB, &variables, error) < 0
                     ? -1
                     : walk_tree(root, &(struct walk){add_to_manifest, refuse_blocked, hasher}, error);
    crypto_hash_add(hasher, span_of("e"));
    crypto_hash_add(hasher, buffer_span(&variables));
    *digest = crypto_hash_end(hasher);
    return result;
}
