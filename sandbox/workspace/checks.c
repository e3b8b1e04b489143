#include "workspace/checks.h"

#include "base/file.h"
#include "base/memory.h"
#include "mount_table.h"
#include "root.h"

#include <limits.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#define GIT_LINK "gitdir: "

int workspace_check_submounts(const struct host *host, const char *path, struct error *error)
{
    AUTO_MOUNT_TABLE table = {0};
    if (mount_table_read(&table, error) < 0)
        return -1;
    for (struct mount_entry mount; mount_table_next(&table, &mount);) {
        const char *below = path_below(mount.point, path);
        if (below && *below && !path_below(mount.point, host->staging))
            return error_set(
                error, "another filesystem is mounted on its folder %s; choose a folder without one", below);
    }
    return 0;
}

int workspace_check_worktree(struct error *error)
{
    char link[PATH_MAX] = "";
    AUTO_CLOSE int file = open(ROOT JOB_WORKSPACE "/.git", O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 || read(file, link, sizeof link - 1) < 0 || strncmp(link, GIT_LINK, strlen(GIT_LINK)) != 0)
        return 0;
    link[strcspn(link, "\r\n")] = '\0';
    const char *history = link + strlen(GIT_LINK);
    AUTO_FREE char *inside = string_format("%s/%s", history[0] == '/' ? "" : JOB_WORKSPACE, history);
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    AUTO_CLOSE int root = open(ROOT, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int folder = (int)syscall(SYS_openat2, root, inside, &how, sizeof how);
    if (folder >= 0)
        return 0;
    return error_set(
        error,
        "the workspace is a linked git worktree, and its folder %.500s is missing from the sandbox; "
        "the policy must mount the main repository at its own path, or hide .git",
        history);
}
