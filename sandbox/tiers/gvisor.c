#include "tiers/gvisor.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/reader.h"
#include "guest/guest.h"
#include "init/command.h"
#include "tiers/jail.h"

#include <stdio.h>
#include <sys/wait.h>

#define BIND(source, target)                                                                                 \
    ",{\"type\":\"bind\",\"source\":\"" source "\",\"destination\":\"" target "\",\"options\":[\"rbind\"]}"
#define GUEST_CAPABILITIES                                                                                   \
    "[\"CAP_CHOWN\",\"CAP_SYS_ADMIN\",\"CAP_SYS_PTRACE\",\"CAP_DAC_OVERRIDE\",\"CAP_SETUID\",\"CAP_"         \
    "SETGID\",\"CAP_"                                                                                        \
    "SETFCAP\",\"CAP_SYS_RESOURCE\"]"

/* It names no network namespace, so gVisor uses the jail's. The root is read-only on the host's side. runsc
 * would put memory of its own at /tmp and /dev/shm, which `disk` would not bound. */
// clang-format off
static const char configuration[] =
    "{\"ociVersion\":\"1.0.0\",\"hostname\":\"sandbox\",\"root\":{\"path\":\"" JAIL_JOB "\"},"
    "\"process\":{\"user\":{\"uid\":0,\"gid\":0},\"cwd\":\"/\",\"args\":[\"" GUEST_FOLDER "/init\",\"gvisor\"],"
    "\"capabilities\":{\"bounding\":" GUEST_CAPABILITIES ",\"effective\":" GUEST_CAPABILITIES ",\"permitted\":" GUEST_CAPABILITIES "}},"
    "\"mounts\":[{\"type\":\"proc\",\"source\":\"proc\",\"destination\":\"/proc\"}"
    BIND(JAIL_JOB "/tmp", "/tmp") BIND(JAIL_JOB "/dev/shm", "/dev/shm") BIND(JAIL_GUEST, GUEST_FOLDER) "],"
    "\"linux\":{\"namespaces\":[{\"type\":\"pid\"},{\"type\":\"ipc\"},{\"type\":\"uts\"},{\"type\":\"mount\"}]}}";
// clang-format on

/* Its kvm platform is left aside: it is slower than systrap inside a virtual machine, and would need the
 * device. */
int gvisor_prepare(const struct host *host, struct sandbox_kind *kind, struct error *error)
{
    AUTO_BUFFER listed = {0};
    AUTO_CLOSE int log = jail_open_log();
    if (kind->platform[0])
        return 0;
    pid_t runsc = jail_start(
        host, &(struct jailed){(const char *[]){"runsc", "help", "platforms", NULL}, {log, log, log}, 3},
        error);
    if (runsc < 0 || waitpid(runsc, NULL, 0) < 0 ||
        file_read(AT_FDCWD, JAIL_LOG, 64 * KIB, &listed, error) < 0)
        return -1;
    if (!span_has(buffer_span(&listed), "systrap\n") && !span_has(buffer_span(&listed), "ptrace\n"))
        return jail_explain("runsc offers neither systrap nor ptrace", error);
    snprintf(kind->platform, sizeof kind->platform,
             span_has(buffer_span(&listed), "systrap\n") ? "systrap" : "ptrace");
    return ftruncate(log, 0) < 0 ? error_errno(error, "empty the log") : 0;
}

static int write_bundle(const value_t *job, struct error *error)
{
    AUTO_WRITER encoded = {0};
    write_value(&encoded, job);
    if (file_create(AT_FDCWD, JAIL_RUN "/config.json", 0600, span_of(configuration), error) < 0 ||
        file_create(AT_FDCWD, JAIL_GUEST "/job", 0600, writer_finish(&encoded), error) < 0)
        return -1;
    int report = open(JAIL_GUEST "/report", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return report < 0 ? error_errno(error, "create the guest's report") : report;
}

int gvisor_run(const struct host *host, const struct sandbox_kind *kind, const value_t *job,
               struct fd_list *streams, struct error *error)
{
    AUTO_FREE char *platform = string_format("--platform=%s", kind->platform);
    const char *const argv[] = {"runsc",
                                "--rootless",
                                "--ignore-cgroups",
                                "--network=host",
                                platform,
                                "--overlay2=none",
                                "--file-access-mounts=exclusive",
                                "--root=" JAIL_RUN "/state",
                                "--log=" JAIL_LOG,
                                "run",
                                "--bundle=" JAIL_RUN,
                                "job",
                                NULL};
    struct guest_link report = {write_bundle(job, error)};
    struct guest_frame ending;
    const struct jailed program = {
        argv, {streams->fds[0], streams->fds[1], streams->fds[2]}, 3, jail_become_root};
    pid_t runsc = report.fd < 0 ? -1 : jail_start(host, &program, error);
    if (runsc < 0)
        return -1;
    fd_list_close(streams);
    command_await(runsc);
    int exit_code = guest_link_read(&report, &ending, error) < 0   ? jail_explain("gVisor has failed", error)
                    : guest_link_read(&report, &ending, error) < 0 ? GUEST_WAS_LOST
                                                                   : guest_frame_ending(&ending, error);
    buffer_free(&report.input);
    return exit_code;
}
