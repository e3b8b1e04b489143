/* Whole calls of /bin/true, with durable evidence, beside bubblewrap running the same; and the daemon at
 * rest. */
#include "bench.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/reader.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#define WARM_UP_ROUNDS 20
#define ROUNDS 300
/* Before each sample, of either side, so that neither is timed against the other's clean-up. */
#define PAUSE_MS 25
#define SUSTAINED_ROUNDS 5
#define SUSTAINED_CALLS 2000

static const char policy[] =
    "workspace 'source' { path = '" LUNETTE_SOURCE "/docs' }\n"
    "capability 'true' { effect = 'read', job = function() return { argv = { '/bin/true' } } end }\n"
    "capability 'equipped' { effect = 'read', job = function() return { argv = { '/bin/true' },\n"
    "  workspace = 'source', mode = 'scratch', egress = { 'packages.test:443' } } end }\n"
    "allow 'bench' { team = 'bench', capability = '*' }\n"
    "redact 'tokens' { find = [[lnt_[0-9a-f]{64}]] }\n";

// clang-format off
static const char *const bubblewrap[] = {
    "/usr/bin/bwrap", "--unshare-all", "--unshare-user", "--die-with-parent", "--ro-bind", "/usr", "/usr",
    "--symlink", "usr/bin", "/bin", "--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64",
    "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "/bin/true", NULL};
// clang-format on

void bench_call_named(struct client *client, const char *capability)
{
    AUTO_WRITER request = {0};
    AUTO_DOCUMENT action = {0};
    struct error error;
    write_map(&request);
    put_text(&request, "capability", capability);
    if (client_call(client, "call", writer_finish(&request), 900000, &action, &error) < 0)
        bench_fail("call", error.text);
    if (!field_is(&action.root, "status", "ok"))
        bench_fail("call", field_text_or(&action.root, "message", "it did not succeed"));
}

static double begin_sample(void)
{
    poll(NULL, 0, PAUSE_MS);
    return bench_now_ms();
}

static const char *read_of(pid_t process, const char *name, struct buffer *text)
{
    AUTO_FREE char *path = string_format("/proc/%d/%s", process, name);
    struct error error;
    if (file_read(AT_FDCWD, path, MIB, text, &error) < 0)
        bench_fail("the daemon's memory, which only root can read", error.text);
    return buffer_text(text);
}

/* In KiB, with all its descendants. */
static long proportional_size(pid_t process)
{
    AUTO_FREE char *name = string_format("task/%d/children", process);
    AUTO_BUFFER rollup = {0};
    AUTO_BUFFER children = {0};
    const char *line = strstr(read_of(process, "smaps_rollup", &rollup), "\nPss:");
    long size = line ? strtol(line + strlen("\nPss:"), NULL, 10) : 0;
    char *rest = (char *)read_of(process, name, &children);
    for (long child; (child = strtol(rest, &rest, 10)) > 0;)
        size += proportional_size((pid_t)child);
    return size;
}

void bench_idle(void)
{
    struct daemon daemon;
    AUTO_CLIENT client = {0};
    daemon_start(&daemon, policy);
    daemon_connect(&daemon, &client);
    bench_call_named(&client, "equipped");
    poll(NULL, 0, 2000);
    double megabytes = (double)proportional_size(daemon.pid) * 1024 / 1e6;
    daemon_stop(&daemon);
    printf("the idle daemon, with its pool, after one call: %.1f MB PSS\n", megabytes);
    bench_judge("PSS / 40 MB", megabytes / 40, 1.0);
}

void bench_call(void)
{
    static struct samples open, equipped, fresh, peer;
    struct daemon daemon;
    AUTO_CLIENT client = {0};
    daemon_start(&daemon, policy);
    daemon_connect(&daemon, &client);
    for (int round = 0; round < WARM_UP_ROUNDS + ROUNDS; round++) {
        if (round == WARM_UP_ROUNDS)
            open.count = equipped.count = fresh.count = peer.count = 0;
        double began = begin_sample();
        bench_call_named(&client, "true");
        samples_add(&open, bench_now_ms() - began);

        began = begin_sample();
        bench_call_named(&client, "equipped");
        samples_add(&equipped, bench_now_ms() - began);

        AUTO_CLIENT newcomer = {0};
        began = begin_sample();
        daemon_connect(&daemon, &newcomer);
        bench_call_named(&newcomer, "true");
        samples_add(&fresh, bench_now_ms() - began);

        began = begin_sample();
        bench_run(bubblewrap, NULL);
        samples_add(&peer, bench_now_ms() - began);
    }
    daemon_stop(&daemon);
    printf("/bin/true, %d rounds in turn, %d ms apart\n", ROUNDS, PAUSE_MS);
    samples_print("bubblewrap", &peer);
    samples_print("a call, on an open connection", &open);
    samples_print("with a workspace and a destination", &equipped);
    samples_print("connect, hello and call", &fresh);
    double usual = samples_percentile(&peer, 50);
    bench_judge("call / bubblewrap", samples_percentile(&open, 50) / usual, 0.5);
    bench_judge("equipped call / bubblewrap", samples_percentile(&equipped, 50) / usual, 0.8);
    bench_judge("connect and call / bubblewrap", samples_percentile(&fresh, 50) / usual, 1.0);
}

/* Two processes, each with one in flight; the second's times are not kept. With no daemon, they run
 * bubblewrap. */
static double sustain(const struct daemon *daemon, struct samples *samples)
{
    AUTO_CLIENT client = {0};
    double began = bench_now_ms();
    int status = 0;
    pid_t second = fork();
    if (daemon)
        daemon_connect(daemon, &client);
    for (int count = 0; count < SUSTAINED_CALLS / 2; count++) {
        double sent = bench_now_ms();
        daemon ? bench_call_named(&client, "true") : bench_run(bubblewrap, NULL);
        if (count % 2)
            samples_add(samples, bench_now_ms() - sent);
    }
    if (second == 0)
        _exit(0);
    if (waitpid(second, &status, 0) < 0 || status != 0)
        bench_fail("sustained", "the second caller failed");
    return bench_now_ms() - began;
}

void bench_sustained(void)
{
    static struct samples own, peer;
    struct daemon daemon;
    double own_ms = 0, peer_ms = 0, total = SUSTAINED_ROUNDS * SUSTAINED_CALLS;
    daemon_start(&daemon, policy);
    for (int round = 0; round < SUSTAINED_ROUNDS; round++) {
        poll(NULL, 0, 500);
        own_ms += sustain(&daemon, &own);
        poll(NULL, 0, 500);
        peer_ms += sustain(NULL, &peer);
    }
    daemon_stop(&daemon);
    printf(
        "%.0f of /bin/true, two at a time, in %d rounds in turn: %.0f calls a second, and bubblewrap %.0f\n",
        total, SUSTAINED_ROUNDS, total * 1e3 / own_ms, total * 1e3 / peer_ms);
    samples_print("bubblewrap", &peer);
    samples_print("a call", &own);
    bench_judge_at_least("calls / bubblewrap, in rate", peer_ms / own_ms, 1.25);
}
