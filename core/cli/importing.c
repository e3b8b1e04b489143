#include "cli/importing.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/removal.h"
#include "monitor/spawn.h"
#include "monitor/state.h"

#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>

int importing_begin(struct importing *importing, const struct invocation *invocation, struct error *error)
{
    *importing = (struct importing){state_choose(option(invocation, "state"), error), .lock = -1};
    if (!importing->state || state_prepare(importing->state, error) < 0)
        return -1;
    importing->images = string_format("%s/" STATE_IMAGES, importing->state);
    if (folder_make(AT_FDCWD, importing->images, 0700, error) < 0)
        return -1;
    /* lunette-import inherits the lock, in case it outlives this process. */
    importing->lock = open(importing->images, O_RDONLY | O_DIRECTORY);
    if (flock(importing->lock, LOCK_EX | LOCK_NB) < 0)
        return error_set(error, "another import is under way in %s", importing->images);
    importing->folder = string_format("%s/incoming", importing->images);
    return removal_of_tree(AT_FDCWD, importing->folder, error) < 0
               ? -1
               : folder_make(AT_FDCWD, importing->folder, 0755, error);
}

void importing_end(struct importing *importing)
{
    struct error error;
    if (importing->folder && removal_of_tree(AT_FDCWD, importing->folder, &error) < 0)
        command_note("%s", error.text);
    fd_close(&importing->lock);
    free(importing->state);
    free(importing->images);
    free(importing->folder);
}

bool importing_run(const char *path, const char *const *argv)
{
    AUTO_FREE char *own = spawn_path_of("import");
    pid_t child;
    int status = -1, code = posix_spawn(&child, path ? path : own, NULL, NULL, (char **)argv, environ);
    if (code != 0 || waitpid(child, &status, 0) < 0 || !WIFEXITED(status))
        command_note("%s %s", path ? path : own, code ? "cannot be run" : "was killed");
    return status == 0;
}
