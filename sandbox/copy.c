#include "copy.h"

#include "base/file.h"
#include "base/walk.h"

#include <limits.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

struct copy {
    int target;
    int hidden;
    uid_t source_owner;
    uid_t job_id;
};

static int copy_content(const struct copy *copy, const struct walk_entry *entry)
{
    AUTO_CLOSE int from = file_open_beneath(entry->folder, entry->name, O_RDONLY | O_NONBLOCK);
    AUTO_CLOSE int to = openat(copy->target, entry->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t count = from < 0 || to < 0 ? -1 : 1;
    while (count > 0)
        count = sendfile(to, from, NULL, INT_MAX);
    return (int)count;
}

static int copy_entry(const struct copy *copy, const struct walk_entry *entry, const struct stat *status)
{
    char destination[PATH_MAX] = "";
    if (S_ISLNK(status->st_mode)) {
        if (readlinkat(entry->folder, entry->name, destination, sizeof destination - 1) < 0 ||
            symlinkat(destination, copy->target, entry->path) < 0)
            return -1;
    } else if ((S_ISDIR(status->st_mode) ? mkdirat(copy->target, entry->path, 0700)
                                         : copy_content(copy, entry)) < 0 ||
               fchmodat(copy->target, entry->path, status->st_mode & 0777, 0) < 0) {
        return -1;
    }
    const struct timespec times[] = {status->st_atim, status->st_mtim};
    if (fchownat(copy->target, entry->path, copy->job_id, copy->job_id, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    return utimensat(copy->target, entry->path, times, AT_SYMLINK_NOFOLLOW);
}

static enum walk_step visit(void *context, const struct walk_entry *entry, struct error *error)
{
    const struct copy *copy = context;
    struct stat status;
    if (fstatat(copy->hidden, entry->path, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISCHR(status.st_mode))
        return WALK_PASS;
    if (fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return WALK_PASS;
    mode_t public = S_ISDIR(status.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
    bool readable = status.st_uid == copy->source_owner || (status.st_mode & public) == public;
    if (!readable || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) || S_ISLNK(status.st_mode)))
        return WALK_PASS;
    if (copy_entry(copy, entry, &status) < 0)
        return error_errno(error, "copy %s", entry->path);
    return S_ISDIR(status.st_mode) ? WALK_ENTER : WALK_PASS;
}

static int refuse_folder(void *context, const struct walk_entry *entry, struct error *error)
{
    (void)context;
    return error_set(error, "copy %s: the folder is unreadable or too deep", entry->path);
}

int copy_tree(const struct host *host, int source, int hidden, const char *target, struct error *error)
{
    struct stat status;
    AUTO_CLOSE int folder = open(target, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || fstat(source, &status) < 0)
        return error_errno(error, "begin a copy");
    struct copy copy = {folder, hidden, status.st_uid, host->job_id};
    return walk_tree(source, &(struct walk){visit, refuse_folder, &copy}, error);
}

static enum walk_step spend(void *context, const struct walk_entry *entry, struct error *error)
{
    struct extent *left = context;
    struct stat status;
    int64_t page = sysconf(_SC_PAGESIZE);
    if (entry->type == DT_REG && fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        left->bytes -= (status.st_size / page + (status.st_size % page > 0)) * page;
    if (--left->entries < 0 || left->bytes < 0)
        return error_set(error, "it is too large to copy");
    return entry->type == DT_DIR ? WALK_ENTER : WALK_PASS;
}

bool copy_fits(int source, struct extent most, struct extent *needed)
{
    struct extent left = most;
    struct error ignored;
    bool fits = walk_tree(source, &(struct walk){spend, refuse_folder, &left}, &ignored) == 0;
    *needed = (struct extent){most.bytes - left.bytes, most.entries - left.entries};
    return fits;
}
