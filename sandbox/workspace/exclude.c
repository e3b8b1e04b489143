#include "workspace/exclude.h"

#include "base/glob.h"
#include "base/memory.h"
#include "base/reader.h"

#include <string.h>

bool exclude_is_git(const char *path)
{
    for (struct span rest = span_of(path); rest.size > 0; reader_skip(&rest, "/")) {
        if (span_is(reader_until(&rest, "/"), ".git"))
            return true;
    }
    return false;
}

bool exclude_matches(const value_t *globs, const char *path)
{
    AUTO_FREE char *as_folder = string_format("%s/", path);
    for (size_t i = 0; i < value_count(globs); i++) {
        struct span glob = value_bytes(value_at(globs, i));
        for (const char *slash = strchr(as_folder, '/'); slash; slash = strchr(slash + 1, '/')) {
            struct span start = {as_folder, (size_t)(slash - as_folder)};
            if (span_equal(glob, start) || glob_match(glob, start))
                return true;
        }
        if (span_ends_with(glob, "/**") && glob_match(glob, span_of(as_folder)))
            return true;
    }
    return false;
}

bool exclude_covers(const value_t *hidden, const char *path)
{
    struct span start = span_of(path);
    return exclude_is_git(path) || reader_skip(&start, EXCLUDE_STAGE) || exclude_matches(hidden, path);
}
