#include "workspace/disk.h"

#include "base/file.h"
#include "base/memory.h"

#include <linux/magic.h>
#include <sys/vfs.h>

/* A syncfs also waits for whatever other programs have written, so a small change does without. */
#define MOST_SINGLE_SYNCS 64
#define PIECE_SIZE MIB

/* Elsewhere, as on FUSE, a syncfs may return without having reached the storage that an fsync reaches. */
static bool has_durable_syncfs(int directory)
{
    static const unsigned types[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
                                     TMPFS_MAGIC};
    struct statfs filesystem;
    if (fstatfs(directory, &filesystem) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if ((unsigned)filesystem.f_type == types[i])
            return true;
    }
    return false;
}

bool disk_should_sync_whole(int directory, size_t count)
{
    return count > MOST_SINGLE_SYNCS && has_durable_syncfs(directory);
}

int disk_write(int file, struct span content)
{
    if (content.size <= PIECE_SIZE)
        return file_write_all(file, content);
    for (size_t offset = 0; offset < content.size; offset += PIECE_SIZE) {
        if (file_write_all(file, span_slice(content, offset, PIECE_SIZE)) < 0)
            return -1;
        /* This takes a failure of the disk for itself, and a later sync would not report it again. */
        if (sync_file_range(file, (off_t)offset, PIECE_SIZE,
                            SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER) < 0 &&
            errno != ENOSYS)
            return -1;
    }
    return 0;
}
