#include "base/walk.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"

#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_ENTRIES 2000000
#define MAX_DEPTH 128
#define MAX_FOLDER_PATH (PATH_MAX - 2 * NAME_MAX)

struct progress {
    const struct walk *walk;
    struct buffer path;
    size_t entries;
    size_t depth;
};

/* A folder's entries: each is a type byte, a name and a terminator. */
struct listing {
    struct buffer records;
    struct buffer offsets;
};

static struct {
    int64_t deadline_ms;
    int64_t polled_ms;
    int interrupter;
} limit;

void walk_set_limit(int64_t milliseconds, int interrupter)
{
    limit.polled_ms = clock_steady_ms();
    limit.deadline_ms = limit.polled_ms + milliseconds;
    limit.interrupter = interrupter;
}

static int check_limit(struct error *error)
{
    int64_t now = clock_steady_ms();
    if (!limit.deadline_ms || now == limit.polled_ms)
        return 0;
    limit.polled_ms = now;
    bool interrupted = poll(&(struct pollfd){.fd = limit.interrupter, .events = POLLIN}, 1, 0) > 0;
    return interrupted || now > limit.deadline_ms
               ? error_set(error, "looking through the files took too long")
               : 0;
}

static void listing_free(struct listing *listing)
{
    buffer_free(&listing->records);
    buffer_free(&listing->offsets);
}

static int compare_names(const void *left, const void *right, void *records)
{
    const char *names = (const char *)records + 1;
    return strcmp(names + *(const size_t *)left, names + *(const size_t *)right);
}

static int read_listing(struct progress *progress, int folder, struct listing *listing, struct error *error)
{
    AUTO_LISTING *entries = folder_list(folder);
    for (struct dirent *entry; entries && (entry = folder_next(entries));) {
        if (++progress->entries > MAX_ENTRIES)
            return error_set(error, "the tree has more than %d entries to look through", MAX_ENTRIES);
        struct stat status;
        unsigned char type = entry->d_type;
        if (type == DT_UNKNOWN && fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            type = IFTODT(status.st_mode);
        buffer_append(&listing->offsets, &listing->records.size, sizeof(size_t));
        buffer_append(&listing->records, &type, 1);
        buffer_append(&listing->records, entry->d_name, strlen(entry->d_name) + 1);
    }
    if (!entries || errno)
        return error_errno(error, "list ./%s", buffer_text(&progress->path));
    if (listing->offsets.data)
        qsort_r(listing->offsets.data, listing->offsets.size / sizeof(size_t), sizeof(size_t), compare_names,
                listing->records.data);
    return 0;
}

static int walk_folder(struct progress *progress, int folder, struct error *error);

static int enter(struct progress *progress, const struct walk_entry *entry, struct error *error)
{
    AUTO_CLOSE int folder =
        openat(entry->folder, entry->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 && errno == ENOENT)
        return 0;
    if (folder < 0 || faccessat(folder, ".", X_OK, AT_EACCESS) < 0 || progress->depth == MAX_DEPTH ||
        progress->path.size > MAX_FOLDER_PATH)
        return progress->walk->blocked(progress->walk->context, entry, error);
    buffer_append(&progress->path, "/", 1);
    progress->depth++;
    int result = walk_folder(progress, folder, error);
    progress->depth--;
    return result;
}

static int walk_folder(struct progress *progress, int folder, struct error *error)
{
    AUTO(listing_free) struct listing listing = {0};
    if (read_listing(progress, folder, &listing, error) < 0)
        return -1;
    size_t prefix_size = progress->path.size;
    const size_t *offsets = (const size_t *)listing.offsets.data;
    for (size_t i = 0; offsets && i < listing.offsets.size / sizeof(size_t); i++) {
        const char *record = listing.records.data + offsets[i];
        if (check_limit(error) < 0)
            return -1;
        progress->path.size = prefix_size;
        buffer_add(&progress->path, span_of(record + 1));
        struct walk_entry entry = {folder, record + 1, buffer_text(&progress->path),
                                   (unsigned char)record[0]};
        enum walk_step step = progress->walk->visit(progress->walk->context, &entry, error);
        if (step == WALK_FAILED || (step == WALK_ENTER && enter(progress, &entry, error) < 0))
            return -1;
    }
    return 0;
}

int walk_tree(int top, const struct walk *walk, struct error *error)
{
    struct progress progress = {.walk = walk};
    int result = walk_folder(&progress, top, error);
    buffer_free(&progress.path);
    return result;
}
