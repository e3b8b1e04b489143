#include "init.h"

#include "base/memory.h"
#include "command.h"
#include "confine/landlock.h"
#include "confine/privileges.h"
#include "filter.h"
#include "identity.h"
#include "network.h"
#include "root.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define MAX_OPEN_FILES 16384
#define FALLBACK_NICENESS 10

static int lower_limit(int resource, rlim_t value, struct error *error)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return error_errno(error, "read a resource limit");
    limit.rlim_cur = limit.rlim_max = value < limit.rlim_max ? value : limit.rlim_max;
    return setrlimit(resource, &limit) < 0 ? error_errno(error, "set a resource limit") : 0;
}

static int raise_walls(const struct host *host, const struct cgroup *cgroup, int keeper_socket,
                       struct error *error)
{
    if (cgroup_join(cgroup, error) < 0)
        return -1;
    /* Made after the join, so that the cgroup namespace starts at the job's own cgroup. */
    if (unshare(CLONE_NEWCGROUP | CLONE_NEWNET) < 0 || sethostname("sandbox", strlen("sandbox")) < 0 ||
        setdomainname("", 0) < 0)
        return error_errno(error, "create the network and cgroup namespaces");
    if (network_set_up(error) < 0 || root_enter(error) < 0 || identity_become_job(error) < 0 ||
        lower_limit(RLIMIT_CORE, 0, error) < 0 || lower_limit(RLIMIT_NOFILE, MAX_OPEN_FILES, error) < 0 ||
        privileges_drop(error) < 0)
        return -1;
    /* Changing user clears the death signal, so it is set only now. An earlier death closed the socket. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || close_range(3, (unsigned)keeper_socket - 1, 0) < 0 ||
        close_range((unsigned)keeper_socket + 1, ~0U, 0) < 0)
        return error_errno(error, "let go of the keeper's descriptors");
    return filter_load(buffer_span(&host->filter), error);
}

/* Rules hold for the mounts that exist when they are made, so this waits for the workspace. */
static int restrict_files(const value_t *job, struct error *error)
{
    bool workspace_is_writable = !field(job, "workspace") || !field_is(job, "mode", "read");
    const struct {
        const char *folder;
        enum landlock_access access;
    } rules[] = {
        {"/", LANDLOCK_READ},       {"/dev", LANDLOCK_USE_DEVICES},
        {"/tmp", LANDLOCK_WRITE},   {"/dev/shm", LANDLOCK_WRITE},
        {JOB_HOME, LANDLOCK_WRITE}, {JOB_WORKSPACE, workspace_is_writable ? LANDLOCK_WRITE : LANDLOCK_READ}};
    struct landlock ruleset;
    if (landlock_begin(&ruleset, JOB_LANDLOCK_VERSION, error) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (landlock_allow(&ruleset, rules[i].folder, rules[i].access, error) < 0)
            return -1;
    }
    return landlock_enforce(&ruleset, error);
}

/* The kernel counts processes per user namespace, so this limit is the sandbox's own. */
static int limit_without_cgroup(const value_t *job, struct error *error)
{
    (void)setpriority(PRIO_PROCESS, 0, FALLBACK_NICENESS);
    return lower_limit(RLIMIT_NPROC, (rlim_t)job_limits_of(job).processes + 1, error);
}

static int await_command(pid_t command)
{
    int status = 0;
    while (wait(&status) != command)
        continue;
    /* A signal to all is atomic against fork, so one is enough. */
    kill(-1, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0 || errno == EINTR)
        continue;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int run_job(const struct cgroup *cgroup, struct wire *keeper, struct error *error)
{
    AUTO_MESSAGE run = {0};
    if (wire_receive(keeper, &run, -1, error) < 0 || restrict_files(run.body, error) < 0 ||
        (!cgroup->version && limit_without_cgroup(run.body, error) < 0))
        return -1;
    pid_t command = command_start(run.body, &run.fds, error);
    if (command < 0)
        return -1;
    fd_list_close(&run.fds);
    AUTO_WRITER exit_code = {0};
    write_int(&exit_code, await_command(command));
    return wire_send(keeper, "ended", writer_finish(&exit_code), NULL, error);
}

static int serve(const struct host *host, const struct cgroup *cgroup, struct wire *keeper,
                 struct error *error)
{
    AUTO_MESSAGE mapped = {0};
    if (wire_receive(keeper, &mapped, -1, error) < 0 || raise_walls(host, cgroup, keeper->fd, error) < 0)
        return -1;
    AUTO_FD_LIST views = {0};
    fd_list_add(&views, open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC));
    fd_list_add(&views, open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC));
    if (wire_send(keeper, "ready", span_of(""), &views, error) < 0)
        return -1;
    return run_job(cgroup, keeper, error);
}

void init_main(const struct host *host, const struct cgroup *cgroup, int keeper_socket)
{
    struct wire keeper;
    struct error error;
    wire_open(&keeper, keeper_socket);
    prctl(PR_SET_NAME, "lunette-init");
    if (serve(host, cgroup, &keeper, &error) == 0)
        _exit(0);
    AUTO_WRITER reason = {0};
    write_text(&reason, error.text);
    wire_send(&keeper, "failed", writer_finish(&reason), NULL, &error);
    _exit(1);
}
