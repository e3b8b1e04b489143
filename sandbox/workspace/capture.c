#include "workspace/capture.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "root.h"
#include "workspace/exclude.h"
#include "workspace/tree.h"

#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <sys/xattr.h>

#define MAX_DEPTH 100
#define MAX_PATH_SIZE 3000
#define MOST_SKIPPED 64
#define TIME_LIMIT_MS (45 * SECOND_MS)

/* One folder before the job, after it, and in the upper layer. Each is -1 where there is none. Without the
 * last, every name is compared. */
struct views {
    int before;
    int after;
    int upper;
};

struct kept_content {
    struct digest hash;
    struct buffer bytes;
};

/* A keeper ends with its job, so nothing here is freed. */
struct capture {
    const value_t *excluded;
    const value_t *ignored;
    struct timespec started;
    int64_t deadline_ms;
    struct change change;
    void *contents;
    size_t size;
    size_t left_out;
    struct writer skipped;
    size_t skipped_count;
    bool is_conflict;
};

static void skip(struct capture *capture, const char *path, const char *reason)
{
    capture->left_out++;
    if (!reason || capture->skipped_count++ >= MOST_SKIPPED)
        return;
    write_map(&capture->skipped);
    put_text(&capture->skipped, "path", path);
    put_text(&capture->skipped, "reason", reason);
    write_end(&capture->skipped);
}

static int compare_hashes(const void *left, const void *right)
{
    return memcmp(left, right, DIGEST_SIZE);
}

static int keep_content(struct capture *capture, int folder, const char *name, struct node *node,
                        struct error *error)
{
    if (!node_has_content(node))
        return 0;
    struct kept_content **found = tfind(&node->hash, &capture->contents, compare_hashes);
    struct kept_content *kept = found ? *found : memory_new(sizeof *kept);
    if (!found) {
        kept->hash = node->hash;
        if (tree_read(folder, name, node, CHANGE_MAX_SIZE - capture->size, &kept->bytes, error) < 0)
            return -1;
        capture->size += kept->bytes.size;
        if (!tsearch(kept, &capture->contents, compare_hashes))
            memory_exhausted();
    }
    node->content = buffer_span(&kept->bytes);
    return 0;
}

static bool is_later(struct timespec moment, struct timespec other)
{
    return moment.tv_sec != other.tv_sec ? moment.tv_sec > other.tv_sec : moment.tv_nsec > other.tv_nsec;
}

/* Returns 1 if the path is to be part of the change, or is a folder to look into. */
static int describe(struct capture *capture, struct views views, const char *name, struct change_entry *entry,
                    struct error *error)
{
    struct stat before;
    if (tree_describe(views.before, name, &entry->old, &before, error) < 0 ||
        tree_describe(views.after, name, &entry->new, NULL, error) < 0)
        return -1;
    if (node_equal(&entry->old, &entry->new))
        return entry->old.kind == NODE_FOLDER;
    if (entry->old.kind == NODE_SPECIAL || entry->new.kind == NODE_SPECIAL) {
        skip(capture, entry->path, "it is a special file");
        return 0;
    }
    /* The job started from an older content, so its own would undo the host's edit. */
    bool changes_only_mode = entry->old.kind == NODE_FOLDER && entry->new.kind == NODE_FOLDER;
    capture->is_conflict =
        (node_has_content(&entry->old) || changes_only_mode) && is_later(before.st_ctim, capture->started);
    if (capture->is_conflict)
        return error_set(error, "it was changed on the host while the job ran");
    if (capture->change.count == CHANGE_MAX_ENTRIES)
        return error_set(
            error,
            "the change would have more than %d paths; the workspace's `ignore` can leave build output out",
            CHANGE_MAX_ENTRIES);
    if (keep_content(capture, views.before, name, &entry->old, error) < 0 ||
        keep_content(capture, views.after, name, &entry->new, error) < 0)
        return -1;
    capture->change.entries[capture->change.count] = *entry;
    capture->change.entries[capture->change.count++].path = string_copy(entry->path);
    return 1;
}

static int open_folder(int parent, const char *name)
{
    return parent < 0 ? -1 : file_open_beneath(parent, name, O_RDONLY | O_DIRECTORY);
}

/* Such a folder was made anew, or moved here, so the upper layer does not list all that differs. */
static bool hides_lower(int upper)
{
    static const char *const marks[] = {"trusted.overlay.opaque", "trusted.overlay.redirect",
                                        "user.overlay.opaque", "user.overlay.redirect"};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (fgetxattr(upper, marks[i], NULL, 0) >= 0)
            return true;
    }
    return false;
}

static int compare_folder(struct capture *capture, struct views views, const char *prefix, size_t depth,
                          struct error *error);

static int enter(struct capture *capture, struct views views, const char *name,
                 const struct change_entry *entry, size_t depth, struct error *error)
{
    bool was_folder = entry->old.kind == NODE_FOLDER, is_folder = entry->new.kind == NODE_FOLDER;
    AUTO_CLOSE int before = was_folder ? open_folder(views.before, name) : -1;
    AUTO_CLOSE int after = is_folder ? open_folder(views.after, name) : -1;
    if ((was_folder && before < 0) || (is_folder && after < 0))
        return error_errno(error, "%s: open it", entry->path);
    AUTO_CLOSE int upper = was_folder && is_folder ? open_folder(views.upper, name) : -1;
    AUTO_FREE char *prefix = string_format("%s/", entry->path);
    size_t count = capture->change.count, left_out = capture->left_out;
    if (compare_folder(capture, (struct views){before, after, upper >= 0 && !hides_lower(upper) ? upper : -1},
                       prefix, depth + 1, error) < 0)
        return -1;
    /* A new folder that holds only what is left out, as __pycache__ does, is left out too. */
    if (entry->old.kind == NODE_NONE && capture->change.count == count && capture->left_out > left_out)
        capture->change.count--;
    return 0;
}

static int compare_name(struct capture *capture, struct views views, const char *prefix, const char *name,
                        size_t depth, struct error *error)
{
    AUTO_FREE char *path = string_format("%s%s", prefix, name);
    struct change_entry entry = {path};
    if (depth > MAX_DEPTH || strlen(path) > MAX_PATH_SIZE || clock_steady_ms() > capture->deadline_ms)
        return error_set(error, "the written folders are too deep, or too large to compare");
    if (exclude_is_git(path) || exclude_matches(capture->ignored, path)) {
        skip(capture, path, NULL);
        return 0;
    }
    if (exclude_covers(capture->excluded, path)) {
        skip(capture, path, "it is hidden");
        return 0;
    }
    int counts = describe(capture, views, name, &entry, error);
    if (counts < 0)
        return error_wrap(error, "%s", path);
    bool has_folder = entry.old.kind == NODE_FOLDER || entry.new.kind == NODE_FOLDER;
    return counts && has_folder ? enter(capture, views, name, &entry, depth, error) : 0;
}

static int add_names(int folder, struct buffer *names, struct error *error)
{
    AUTO_LISTING *listing = folder < 0 ? NULL : folder_list(folder);
    for (struct dirent *entry; listing && (entry = folder_next(listing));)
        buffer_append(names, &(char *){string_copy(entry->d_name)}, sizeof(char *));
    return folder >= 0 && (!listing || errno) ? error_errno(error, "list a folder") : 0;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static int compare_folder(struct capture *capture, struct views views, const char *prefix, size_t depth,
                          struct error *error)
{
    AUTO_BUFFER list = {0};
    if (views.upper >= 0
            ? add_names(views.upper, &list, error) < 0
            : add_names(views.before, &list, error) < 0 || add_names(views.after, &list, error) < 0)
        return -1;
    char **names = (char **)list.data;
    size_t count = list.size / sizeof *names;
    if (count > 1)
        qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++) {
        if ((i == 0 || strcmp(names[i], names[i - 1]) != 0) &&
            compare_name(capture, views, prefix, names[i], depth, error) < 0)
            return -1;
    }
    return 0;
}

int capture_change(const struct mounted_workspace *workspace, const value_t *ignored, struct timespec started,
                   struct run_report *report, bool *is_conflict, struct error *error)
{
    struct capture capture = {&workspace->excluded.root, ignored, started, clock_steady_ms() + TIME_LIMIT_MS};
    AUTO_CLOSE int layers = open(workspace->layers, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int before = openat(layers, "before", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int upper = openat(layers, "upper", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int after = open(ROOT JOB_WORKSPACE, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (before < 0 || upper < 0 || after < 0)
        return error_errno(error, "open the workspace");
    capture.change.entries = memory_new(CHANGE_MAX_ENTRIES * sizeof *capture.change.entries);
    write_array(&capture.skipped);
    int result = compare_folder(&capture, (struct views){before, after, workspace->is_copy ? -1 : upper}, "",
                                0, error);
    *is_conflict = capture.is_conflict;
    if (result < 0)
        return -1;
    AUTO_WRITER encoded = {0};
    change_encode(&capture.change, &encoded);
    if (encoded.bytes.size > CHANGE_MAX_ENCODED_SIZE)
        return error_set(error, "the paths of the change are too long in all");
    report->change_fd = sealed_file_create("the change", writer_finish(&encoded), error);
    if (report->change_fd < 0)
        return -1;
    report->has_change = true;
    writer_decode(&capture.skipped, &report->change_skipped);
    return 0;
}
