#include "cli/import_directory.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/removal.h"
#include "monitor/spawn.h"
#include "monitor/state.h"

#include <signal.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

static volatile sig_atomic_t running_child;

int import_directory_begin(struct import_directory *import, const struct invocation *invocation,
                           struct error *error)
{
    *import = (struct import_directory){state_choose(option(invocation, "state"), error), .lock = -1};
    if (!import->state || state_prepare(import->state, error) < 0)
        return -1;
    import->images = string_format("%s/" STATE_IMAGES, import->state);
    if (folder_make(AT_FDCWD, import->images, 0700, error) < 0)
        return -1;
    /* lunette-import inherits the lock, in case it outlives this process. */
    import->lock = open(import->images, O_RDONLY | O_DIRECTORY);
    if (flock(import->lock, LOCK_EX | LOCK_NB) < 0)
        return error_set(error, "another import is under way in %s", import->images);
    import->folder = string_format("%s/incoming", import->images);
    if (removal_of_tree(AT_FDCWD, import->folder, error) < 0 ||
        folder_make(AT_FDCWD, import->folder, 0755, error) < 0)
        return -1;
    /* Whatever the umask, and whatever setgid bit the state folder hands down. */
    return chmod(import->folder, 0755) < 0 ? error_errno(error, "create %s", import->folder) : 0;
}

void import_directory_end(struct import_directory *import)
{
    struct error error;
    if (import->folder && removal_of_tree(AT_FDCWD, import->folder, &error) < 0)
        command_note("%s", error.text);
    fd_close(&import->lock);
    free(import->state);
    free(import->images);
    free(import->folder);
}

static void pass_on(int number)
{
    kill(running_child, number);
}

/* A signal ends the child alone, so that this process can clean up. The child is reaped last, since its id
 * may then be another's. */
static int await_child(pid_t child, int *status)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction passing = {.sa_handler = pass_on, .sa_flags = SA_RESTART}, before[COUNT_OF(endings)];
    running_child = child;
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        sigaction(endings[i], &passing, &before[i]);
    waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED | WNOWAIT);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        sigaction(endings[i], &before[i], NULL);
    return waitpid(child, status, 0);
}

bool import_directory_run(const char *path, const char *const *argv)
{
    AUTO_FREE char *own = spawn_path_of("import");
    pid_t child;
    int status = -1, code = posix_spawn(&child, path ? path : own, NULL, NULL, (char **)argv, environ);
    if (code != 0 || await_child(child, &status) < 0 || !WIFEXITED(status))
        command_note("%s %s", path ? path : own, code ? "cannot be run" : "was killed");
    return status == 0;
}
