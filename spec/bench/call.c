/* A whole call of /bin/true, with durable evidence, beside bubblewrap running the same. */
#include "bench.h"

#include <poll.h>
#include <stdio.h>

#define WARM_UP_ROUNDS 20
#define ROUNDS 400
/* Before each sample, of either side, so that neither is timed against the other's clean-up. */
#define PAUSE_MS 25

static const char policy[] =
    "capability 'true' { effect = 'read', job = function() return { argv = { '/bin/true' } } end }\n"
    "allow 'bench' { team = 'bench', capability = 'true' }\n"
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

void bench_call(void)
{
    static struct samples open, fresh, peer;
    struct daemon daemon;
    AUTO_CLIENT client = {0};
    daemon_start(&daemon, policy);
    daemon_connect(&daemon, &client);
    for (int round = 0; round < WARM_UP_ROUNDS + ROUNDS; round++) {
        if (round == WARM_UP_ROUNDS)
            open.count = fresh.count = peer.count = 0;
        double began = begin_sample();
        bench_call_named(&client, "true");
        samples_add(&open, bench_now_ms() - began);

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
    samples_print("lunette call, on an open connection", &open);
    samples_print("lunette connect, hello and call", &fresh);
    bench_judge("call / bubblewrap", samples_percentile(&open, 50) / samples_percentile(&peer, 50), 1.0);
    bench_judge("connect and call / bubblewrap",
                samples_percentile(&fresh, 50) / samples_percentile(&peer, 50), 1.0);
}
