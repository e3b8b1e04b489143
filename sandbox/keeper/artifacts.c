#include "keeper/artifacts.h"

#include "base/file.h"
#include "base/glob.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "base/walk.h"
#include "root.h"

#include <sys/stat.h>

#define MAX_TOTAL_SIZE (64 * MIB)
#define MAX_NAME_SIZE 1024

struct collection {
    const value_t *patterns;
    struct run_report *report;
    struct writer skipped;
    size_t skipped_count;
    size_t total_size;
};

static void skip(struct collection *collection, const char *name, const char *reason)
{
    if (collection->skipped_count++ >= RUN_MAX_ARTIFACTS)
        return;
    write_map(&collection->skipped);
    put_text(&collection->skipped, "name", name);
    put_text(&collection->skipped, "reason", reason);
    write_end(&collection->skipped);
}

/* Returns the reason if the file stays behind. */
static const char *take(struct collection *collection, const struct walk_entry *entry)
{
    if (entry->type != DT_REG)
        return "it is not a regular file";
    if (strlen(entry->path) > MAX_NAME_SIZE || !utf8_valid(span_of(entry->path)))
        return "its name is too long or not UTF-8";
    if (collection->report->artifact_count == RUN_MAX_ARTIFACTS)
        return "a job may have at most 64 artifacts";
    struct stat status;
    AUTO_CLOSE int file = file_open_beneath(entry->folder, entry->name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode))
        return "it cannot be read";
    if ((size_t)status.st_size > MAX_TOTAL_SIZE - collection->total_size)
        return "a job's artifacts may total at most 64 MiB";
    collection->total_size += (size_t)status.st_size;
    collection->report->artifacts[collection->report->artifact_count++] =
        (struct run_artifact){string_copy(entry->path), (size_t)status.st_size, fd_take(&file)};
    return NULL;
}

static enum walk_step visit(void *context, const struct walk_entry *entry, struct error *error)
{
    (void)error;
    struct collection *collection = context;
    AUTO_FREE char *prefix = entry->type == DT_DIR ? string_format("%s/", entry->path) : NULL;
    for (size_t i = 0; i < value_count(collection->patterns); i++) {
        struct span pattern = value_bytes(value_at(collection->patterns, i));
        if (prefix && glob_may_continue(pattern, span_of(prefix)))
            return WALK_ENTER;
        if ((!prefix || glob_is_literal(pattern.data)) && glob_match(pattern, span_of(entry->path))) {
            const char *reason = take(collection, entry);
            if (reason)
                skip(collection, entry->path, reason);
            break;
        }
    }
    return WALK_PASS;
}

static int skip_folder(void *context, const struct walk_entry *entry, struct error *error)
{
    (void)error;
    skip(context, entry->path, "the folder is unreadable or too deep");
    return 0;
}

void artifacts_collect(const value_t *patterns, struct run_report *report)
{
    if (value_count(patterns) == 0)
        return;
    struct collection collection = {.patterns = patterns, .report = report};
    write_array(&collection.skipped);
    struct error error;
    AUTO_CLOSE int workspace = open(ROOT JOB_WORKSPACE, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (walk_tree(workspace, &(struct walk){visit, skip_folder, &collection}, &error) < 0) {
        collection.skipped_count = 0;
        skip(&collection, ".", "the search for artifacts was stopped before its end");
    }
    writer_decode(&collection.skipped, &report->artifacts_skipped);
    writer_free(&collection.skipped);
}
