#include "workspace/hide.h"

#include "base/file.h"
#include "base/glob.h"
#include "base/memory.h"
#include "base/walk.h"
#include "rpc/writer.h"

#include <limits.h>
#include <sys/stat.h>

#define MOST_LINKS 40

struct search {
    const struct hiding *hiding;
    const value_t *patterns;
};

/* An overlay shows a folder with the attributes of its topmost layer, so the layer repeats the real ones.
 * Returns 0 when there is nothing to hide beneath this path. */
static int mirror_folder(const struct hiding *hiding, const char *path, struct error *error)
{
    struct stat real, mirrored;
    if (fstatat(hiding->layer, path, &mirrored, AT_SYMLINK_NOFOLLOW) == 0)
        return S_ISDIR(mirrored.st_mode);
    AUTO_CLOSE int folder = file_open_beneath(hiding->source, path, O_PATH | O_DIRECTORY);
    if (folder < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EACCES))
        return 0;
    if (folder < 0 || fstat(folder, &real) < 0 || mkdirat(hiding->layer, path, 0700) < 0 ||
        fchownat(hiding->layer, path, hiding->owner, hiding->owner, 0) < 0 ||
        fchmodat(hiding->layer, path, real.st_mode & 0777, 0) < 0)
        return error_errno(error, "hide files in %s", path);
    return 1;
}

static int empty_out(void *context, const struct walk_entry *entry, struct error *error);

static enum walk_step remove_entry(void *context, const struct walk_entry *entry, struct error *error)
{
    if (entry->type == DT_DIR && empty_out(context, entry, error) < 0)
        return WALK_FAILED;
    unlinkat(entry->folder, entry->name, entry->type == DT_DIR ? AT_REMOVEDIR : 0);
    return WALK_PASS;
}

static int empty_out(void *context, const struct walk_entry *entry, struct error *error)
{
    AUTO_CLOSE int folder = file_open_beneath(entry->folder, entry->name, O_RDONLY | O_DIRECTORY);
    return walk_tree(folder, &(struct walk){.visit = remove_entry, .context = context}, error);
}

int hide_path(const struct hiding *hiding, const char *path, struct error *error)
{
    if (hiding->layer < 0)
        return 0;
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *parent = string_format("%.*s", (int)(slash - path), path);
        int present = mirror_folder(hiding, parent, error);
        if (present <= 0)
            return present;
    }
    /* The layer may hold this folder already, for something hidden inside it. */
    struct stat status;
    if (fstatat(hiding->layer, path, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        struct walk_entry entry = {hiding->layer, path, path, IFTODT(status.st_mode)};
        if (remove_entry(NULL, &entry, error) == WALK_FAILED)
            return -1;
    }
    return mknodat(hiding->layer, path, S_IFCHR, 0) < 0 ? error_errno(error, "hide %s", path) : 0;
}

static int hide_entry(void *context, const struct walk_entry *entry, struct error *error)
{
    const struct search *search = context;
    return hide_path(search->hiding, entry->path, error);
}

static enum walk_step visit(void *context, const struct walk_entry *entry, struct error *error)
{
    const struct search *search = context;
    AUTO_FREE char *prefix = entry->type == DT_DIR ? string_format("%s/", entry->path) : NULL;
    enum walk_step step = WALK_PASS;
    for (size_t i = 0; i < value_count(search->patterns); i++) {
        struct span pattern = value_bytes(value_at(search->patterns, i));
        if (glob_is_literal(pattern.data))
            continue;
        if (glob_match(pattern, span_of(entry->path)))
            return hide_entry(context, entry, error) < 0 ? WALK_FAILED : WALK_PASS;
        if (prefix && glob_may_continue(pattern, span_of(prefix)))
            step = WALK_ENTER;
    }
    return step;
}

static void forbid_links(const struct hiding *hiding, const char *path, int *links_left)
{
    for (const char *slash = path; slash && *links_left > 0; slash = strchr(slash + 1, '/')) {
        char target[PATH_MAX] = "";
        int size = (int)strcspn(slash + 1, "/") + 1;
        AUTO_FREE char *written = string_format("%.*s", (int)(slash - path) + size, path);
        if (readlink(written, target, sizeof target - 1) < 0)
            continue;
        written[slash - path + 1] = '\0';
        AUTO_FREE char *folder = realpath(written, NULL);
        AUTO_FREE char *link = string_format("%s%.*s", folder ? folder : "", size, slash);
        AUTO_FREE char *next = string_format("%s%s", target[0] == '/' ? "" : written, target);
        const char *below = path_below(link, hiding->source_path);
        if (below && *below)
            write_text(hiding->excluded, below);
        --*links_left;
        forbid_links(hiding, next, links_left);
    }
}

void hide_exclude_links(const struct hiding *hiding, const char *path)
{
    forbid_links(hiding, path, &(int){MOST_LINKS});
}

/* Where a pattern's leading folders, or all of it, are links within the workspace, returns the same pattern
 * for the place that they lead to. Otherwise returns NULL. */
static char *through_links(const struct hiding *hiding, const char *pattern)
{
    size_t size = strcspn(pattern, "*?");
    while (size > 0 && pattern[size] && pattern[size] != '/')
        size--;
    AUTO_FREE char *named = string_format("%s/%.*s", hiding->source_path, (int)size, pattern);
    AUTO_FREE char *real = size > 0 ? realpath(named, NULL) : NULL;
    hide_exclude_links(hiding, named);
    const char *below = real ? path_below(real, hiding->source_path) : NULL;
    if (!below || !*below || span_equal(span_of(below), (struct span){pattern, size}))
        return NULL;
    return string_format("%s%s", below, pattern + size);
}

int hide_patterns(const struct hiding *hiding, const value_t *written, struct error *error)
{
    AUTO_WRITER writer = {0};
    AUTO_DOCUMENT patterns = {0};
    write_array(&writer);
    for (size_t i = 0; i < value_count(written); i++) {
        AUTO_FREE char *resolved = through_links(hiding, value_bytes(value_at(written, i)).data);
        write_value(&writer, value_at(written, i));
        if (resolved)
            write_text(&writer, resolved);
    }
    writer_decode(&writer, &patterns);
    bool needs_search = false;
    for (size_t i = 0; i < value_count(&patterns.root); i++) {
        const char *pattern = value_bytes(value_at(&patterns.root, i)).data;
        write_text(hiding->excluded, pattern);
        if (!glob_is_literal(pattern))
            needs_search = hiding->layer >= 0;
        else if (hide_path(hiding, pattern, error) < 0)
            return -1;
    }
    struct search search = {hiding, &patterns.root};
    return needs_search ? walk_tree(hiding->source, &(struct walk){visit, hide_entry, &search}, error) : 0;
}
