#include "launcher/cleanup.h"

#include "workspace/journal.h"

#include <signal.h>
#include <sys/prctl.h>

int cleanup_start(const struct host *host, void (*forked)(void *owner), void *owner)
{
    pid_t process = fork();
    if (process != 0)
        return process < 0 ? -1 : 0;
    forked(owner);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_NAME, "lunette-cleanup");
    close_range(STDERR_FILENO + 1, ~0U, 0);
    cgroup_sweep(&host->cgroups);
    journal_recover_all(host);
    _exit(0);
}
