/* In a microVM, one port carries the job, its streams and its end. The job runs in a pid namespace beneath
 * this process, which relays. */
#include "guest/guest.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "job_limits.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#define CGROUPS "/sys/fs/cgroup"
#define MEMORY_WATCH_MS 100

enum { REPORT = 3, PIPE_COUNT };

static int receive_job(struct guest_link *host, struct document *job, struct error *error)
{
    AUTO_BUFFER encoded = {0};
    struct guest_frame frame;
    do {
        if (guest_link_read(host, &frame, error) < 0)
            return -1;
        buffer_add(&encoded, frame.data);
    } while (frame.data.size > 0);
    if (document_decode(job, buffer_span(&encoded), error) < 0)
        return -1;
    /* The machine may have waited in the pool for long, and a certificate may be brand new. */
    struct timeval now = clock_interval(field_int(&job->root, "time", 0));
    return settimeofday(&now, NULL) < 0 ? error_errno(error, "set the guest's clock") : 0;
}

static int make_cgroup(const value_t *job, struct error *error)
{
    AUTO_FREE char *memory = string_format("%lld", (long long)job_limits_of(job).memory);
    if (file_control(AT_FDCWD, CGROUPS "/cgroup.subtree_control", "+pids +memory", error) < 0)
        return -1;
    AUTO_CLOSE int cgroup = runner_make_cgroup(CGROUPS, job, error);
    return cgroup < 0 || file_control(cgroup, "memory.max", memory, error) < 0 ? -1 : fd_take(&cgroup);
}

static _Noreturn void become_runner(const value_t *job, int cgroup, const struct fd_list *streams, int report)
{
    struct error error;
    int self = open("/proc/self", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_ready = file_control(cgroup, "cgroup.procs", "0", &error) == 0 && machine_enter_root(&error) == 0;
    runner_report(report, is_ready ? runner_run(job, streams, self, &error) : -1, &error);
    _exit(0);
}

static _Noreturn void relay_input(struct guest_link *host, int pipe)
{
    struct guest_frame frame;
    struct error ignored;
    while (guest_link_read(host, &frame, &ignored) == 0 && frame.data.size > 0 &&
           file_write_all(pipe, frame.data) == 0)
        continue;
    _exit(0);
}

static bool lacked_memory(int cgroup)
{
    AUTO_BUFFER events = {0};
    struct error ignored;
    file_read(cgroup, "memory.events", 4 * KIB, &events, &ignored);
    return strstr(buffer_text(&events), "\noom_kill ") && !strstr(buffer_text(&events), "\noom_kill 0");
}

/* The pipes end when the runner has, and so all of the job. */
static void relay_output(int host, int cgroup, struct pollfd outputs[2])
{
    static char bytes[GUEST_FRAME_SIZE];
    for (int64_t next_look = 0; outputs[0].fd >= 0 || outputs[1].fd >= 0;) {
        poll(outputs, 2, MEMORY_WATCH_MS);
        for (size_t i = 0; i < 2; i++) {
            ssize_t count = outputs[i].revents ? read(outputs[i].fd, bytes, sizeof bytes) : -1;
            if (count > 0)
                guest_link_write(host, i == 0 ? GUEST_STDOUT : GUEST_STDERR,
                                 (struct span){bytes, (size_t)count});
            if (count == 0)
                fd_close(&outputs[i].fd);
        }
        if (clock_steady_ms() < next_look)
            continue;
        if (lacked_memory(cgroup))
            return;
        next_look = clock_steady_ms() + MEMORY_WATCH_MS;
    }
}

static int run(struct guest_link *host, struct error *error)
{
    AUTO_DOCUMENT job = {0};
    int pipes[PIPE_COUNT][2],
        cgroup = receive_job(host, &job, error) < 0 ? -1 : make_cgroup(&job.root, error);
    for (size_t i = 0; i < PIPE_COUNT; i++) {
        if (cgroup < 0 || pipe2(pipes[i], O_CLOEXEC) < 0)
            return cgroup < 0 ? -1 : error_errno(error, "create the guest's pipes");
    }
    pid_t runner = (pid_t)syscall(SYS_clone, CLONE_NEWPID | CLONE_NEWNS | SIGCHLD, 0, 0, 0, 0);
    if (runner == 0) {
        close(host->fd);
        close(pipes[0][1]);
        become_runner(&job.root, cgroup, &(struct fd_list){3, {pipes[0][0], pipes[1][1], pipes[2][1]}},
                      pipes[REPORT][1]);
    }
    for (size_t i = 0; i < PIPE_COUNT; i++)
        close(pipes[i][i > 0]);
    if (runner > 0 && fork() == 0)
        relay_input(host, pipes[0][1]);
    close(pipes[0][1]);
    relay_output(host->fd, cgroup, (struct pollfd[]){{pipes[1][0], POLLIN}, {pipes[2][0], POLLIN}});
    if (lacked_memory(cgroup))
        return guest_link_write(host->fd, GUEST_OUT_OF_MEMORY, span_of(""));
    struct guest_frame ending;
    if (guest_link_read(&(struct guest_link){pipes[REPORT][0]}, &ending, error) < 0)
        return -1;
    sync();
    return guest_link_write(host->fd, ending.kind, ending.data);
}

int guest_in_machine(struct error *error)
{
    struct guest_link host = {machine_start(error)};
    if (host.fd < 0)
        return -1;
    guest_link_write(host.fd, GUEST_READY, span_of(GUEST_PROTOCOL));
    if (run(&host, error) < 0)
        runner_report(host.fd, -1, error);
    /* The host ends the machine, once it has read all. */
    for (;;)
        pause();
}
