/* What each tier costs: starting a job, and a real compile. gVisor's start stands beside a bare `runsc run`.
 */
#include "bench.h"

#include "base/file.h"
#include "base/memory.h"

#include <poll.h>
#include <stdio.h>

#define START_ROUNDS 30
#define MACHINE_ROUNDS 3
#define COMPILE_ROUNDS 15

/* Its output goes to memory, inside and outside. */
#define COMPILE                                                                                              \
    "out=$(mktemp -p /dev/shm) && for file in core/base/*.c core/protocol/http_*.c; do "                     \
    "gcc -pipe -O2 -D_GNU_SOURCE -Icore -c $file -o $out || exit; done; rm $out"

static const char policy[] =
    "workspace 'source' { path = '" LUNETTE_SOURCE "' }\n"
    "for _, tier in ipairs { 'namespace', 'gvisor', 'microvm' } do\n"
    "  capability ('true_' .. tier) { effect = 'read',\n"
    "    job = function() return { argv = { '/bin/true' }, isolation = tier } end }\n"
    "  capability ('compile_' .. tier) { effect = 'read', limits = { time = '10m' }, job = function()\n"
    "    return { argv = { 'sh', '-c', [[" COMPILE "]] }, workspace = 'source', isolation = tier } end }\n"
    "end\n"
    "allow 'bench' { capability = '*' }\n";

static const char bundle[] = "{\"ociVersion\":\"1.0.0\",\"root\":{\"path\":\"/"
                             "\",\"readonly\":true},\"process\":{\"user\":{\"uid\":0,\"gid\":0},"
                             "\"cwd\":\"/\",\"args\":[\"/bin/"
                             "true\"]},\"linux\":{\"namespaces\":[{\"type\":\"pid\"},{\"type\":\"ipc\"},"
                             "{\"type\":\"uts\"},{\"type\":\"mount\"}]}}";

static double time_call(struct client *client, const char *capability, int pause_ms)
{
    poll(NULL, 0, pause_ms);
    double began = bench_now_ms();
    bench_call_named(client, capability);
    return bench_now_ms() - began;
}

static double time_program(const char *const *argv)
{
    poll(NULL, 0, 50);
    double began = bench_now_ms();
    bench_run(argv, NULL);
    return bench_now_ms() - began;
}

static void compare_starts(const struct daemon *daemon, struct client *client)
{
    static struct samples plain, guarded, bare;
    AUTO_FREE char *configuration = string_format("%s/config.json", daemon->folder);
    AUTO_FREE char *root = string_format("--root=%s/runsc", daemon->folder);
    struct error error;
    if (file_create(AT_FDCWD, configuration, 0644, span_of(bundle), &error) < 0)
        bench_fail("runsc", error.text);
    for (int round = 0; round < START_ROUNDS; round++) {
        samples_add(&plain, time_call(client, "true_namespace", 50));
        samples_add(&guarded, time_call(client, "true_gvisor", 50));
        samples_add(&bare,
                    time_program((const char *[]){"runsc", "--rootless", "--ignore-cgroups", "--network=host",
                                                  root, "run", "--bundle", daemon->folder, "bench", NULL}));
    }
    printf("/bin/true, %d rounds in turn\n", START_ROUNDS);
    samples_print("namespace", &plain);
    samples_print("gvisor", &guarded);
    samples_print("bare runsc run", &bare);
    bench_judge("gvisor / runsc run", samples_percentile(&guarded, 50) / samples_percentile(&bare, 50), 1.5);
}

static double compare_compiles(struct client *client)
{
    static struct samples outside, plain, guarded;
    for (int round = 0; round < COMPILE_ROUNDS; round++) {
        samples_add(&outside,
                    time_program((const char *[]){"sh", "-c", "cd '" LUNETTE_SOURCE "' && " COMPILE, NULL}));
        samples_add(&plain, time_call(client, "compile_namespace", 50));
        if (round % 5 == 0)
            samples_add(&guarded, time_call(client, "compile_gvisor", 50));
    }
    double usual = samples_percentile(&outside, 50);
    printf("a compile, %d rounds in turn\n", COMPILE_ROUNDS);
    samples_print("outside", &outside);
    samples_print("namespace", &plain);
    samples_print("gvisor, every fifth round", &guarded);
    printf("  gvisor / outside: %.2fx\n", samples_percentile(&guarded, 50) / usual);
    bench_judge("namespace / outside", samples_percentile(&plain, 50) / usual, 1.05);
    return usual;
}

/* The first finds out whether KVM works. After it, a call that comes at once waits for the pool's machine to
 * boot. */
static void time_machines(const struct daemon *daemon, struct client *client, double usual_compile)
{
    static struct samples cold, pooled;
    AUTO_FREE char *package = string_format("%s/peers/kernel.deb", LUNETTE_BUILD);
    AUTO_BUFFER said = {0};
    bench_run((const char *[]){bench_program, "microvm", "prepare", "--deb", package, "--state",
                               daemon->state, NULL},
              &said);
    time_call(client, "true_microvm", 0);
    for (int round = 0; round < MACHINE_ROUNDS; round++) {
        samples_add(&pooled, time_call(client, "true_microvm", 8000));
        samples_add(&cold, time_call(client, "true_microvm", 0));
    }
    double compile = time_call(client, "compile_microvm", 8000);
    printf("a microVM, %d rounds\n", MACHINE_ROUNDS);
    samples_print("/bin/true, from the pool", &pooled);
    samples_print("/bin/true, just after another", &cold);
    printf("  one compile: %.0f ms, %.1fx the time outside\n", compile, compile / usual_compile);
}

void bench_tiers(void)
{
    struct daemon daemon;
    AUTO_CLIENT client = {0};
    daemon_start(&daemon, policy);
    daemon_connect(&daemon, &client);
    compare_starts(&daemon, &client);
    time_machines(&daemon, &client, compare_compiles(&client));
    daemon_stop(&daemon);
}
