/* What rules that do not concern a call cost it, and how replay compares with the daemon's own deciding. */
#include "bench.h"

#include "base/file.h"
#include "base/memory.h"
#include "rpc/json.h"

#include <stdio.h>

#define ROUNDS 40
#define DECISIONS_PER_ROUND 2000
#define RECORDED_DECISIONS 1000000
#define IN_FLIGHT 32

static const char base_policy[] =
    "workspace 'shop' { path = '/srv/shop' }\n"
    "capability 'test' { effect = 'read', input = { repo = types.name() }, target = 'repo',\n"
    "  job = function(args) return { argv = { 'make', 'test' }, workspace = args.repo } end }\n"
    "capability 'other' { effect = 'read', job = function() return { argv = { 'true' } } end }\n"
    "allow 'bench' { team = 'bench', capability = 'test', target = 'shop' }\n"
    "deny 'never' { when = function(call) return call.args.repo == 'other' end }\n"
    "for n = 1, %d do\n"
    "  local rule = n %% 2 == 0 and allow or deny\n"
    "  rule ('r' .. n) (({ { team = 'team' .. n, capability = '*' }, { agent = 'agent' .. n, capability = "
    "'test' },\n"
    "    { team = 'bench', capability = 'other', when = function() return false end },\n"
    "    { team = 'team' .. n .. '-*', capability = '*' }, { capability = 'test', target = 'repo' .. n },\n"
    "    { team = 'bench', capability = 'test', target = { 'docs' .. n .. '-*', 'site' .. n } },\n"
    "    { environment = 'production', capability = '*' } })[n %% 7 + 1])\n"
    "end\n";

static void write_request(struct writer *request)
{
    write_array(request);
    write_int(request, 0);
    write_int(request, 1);
    write_text(request, "decide");
    write_array(request);
    write_map(request);
    put_text(request, "capability", "test");
    put_map(request, "args");
    put_text(request, "repo", "shop");
}

double bench_decide(struct client *client, int count, struct samples *samples)
{
    AUTO_WRITER request = {0};
    struct error error;
    write_request(&request);
    double began = bench_now_ms(), sent_at[IN_FLIGHT] = {0};
    for (int sent = 0, answered = 0; answered < count; answered++) {
        for (; sent < count && sent - answered < IN_FLIGHT; sent++) {
            sent_at[sent % IN_FLIGHT] = bench_now_ms();
            file_write_all(client->fd, writer_finish(&request));
        }
        AUTO_DOCUMENT reply = {0};
        if (client_receive(client, 30000, &reply, &error) < 0)
            bench_fail("decide", error.text);
        if (!field_is(value_at(&reply.root, 3), "decision", "allow"))
            bench_fail("decide", "the answer is not allow");
        if (samples && answered % BENCH_SAMPLED == 0)
            samples_add(samples, bench_now_ms() - sent_at[answered % IN_FLIGHT]);
    }
    return (bench_now_ms() - began) / count;
}

static void start(struct daemon *daemon, struct client *client, int unrelated_rules)
{
    AUTO_FREE char *policy = string_format(base_policy, unrelated_rules);
    daemon_start(daemon, policy);
    daemon_connect(daemon, client);
}

/* Returns the milliseconds that each took, and sets the peak memory. */
static double replay(const struct daemon *daemon, int count, long *memory_kib)
{
    AUTO_FREE char *last = string_format("%d", count);
    AUTO_BUFFER output = {0};
    AUTO_WRITER writer = {0};
    AUTO_DOCUMENT report = {0};
    struct error error;
    double began = bench_now_ms();
    *memory_kib = bench_peak_kib((const char *[]){bench_program, "replay", daemon->policy, "--state",
                                                  daemon->state, "--last", last, "--json", NULL},
                                 &output);
    double spent = bench_now_ms() - began;
    if (json_to_writer(buffer_span(&output), &writer, &error) < 0)
        bench_fail("replay", error.text);
    writer_decode(&writer, &report);
    if (field_int(&report.root, "replayed", 0) != count || field_int(&report.root, "changed", -1) != 0)
        bench_fail("replay", "it did not replay every decision unchanged");
    return spent / count;
}

/* Through the daemon, the cost of recording could hide that of the rules. Replay has the evaluator alone. */
void bench_rules(void)
{
    static const int sizes[] = {10, 1000};
    static struct samples samples[2];
    struct daemon daemons[2];
    struct client clients[2];
    double alone[2];
    long memory;
    for (size_t i = 0; i < 2; i++)
        start(&daemons[i], &clients[i], sizes[i]);
    for (size_t turn = 0; turn < (size_t)2 * ROUNDS; turn++)
        samples_add(&samples[turn % 2], bench_decide(&clients[turn % 2], DECISIONS_PER_ROUND, NULL));
    printf("a decision among unrelated rules, %d rounds of %d in turn\n", ROUNDS, DECISIONS_PER_ROUND);
    for (size_t i = 0; i < 2; i++) {
        alone[i] = replay(&daemons[i], ROUNDS * DECISIONS_PER_ROUND, &memory);
        printf("  %4d rules: %5.1f us by the daemon, recorded; %5.1f us replayed\n", sizes[i],
               samples_percentile(&samples[i], 50) * 1e3, alone[i] * 1e3);
        client_close(&clients[i]);
        daemon_stop(&daemons[i]);
    }
    bench_judge("1,000 / 10, by the daemon",
                samples_percentile(&samples[1], 50) / samples_percentile(&samples[0], 50), 2.0);
    bench_judge("1,000 / 10, replayed", alone[1] / alone[0], 2.0);
}

void bench_replay(void)
{
    struct daemon daemon;
    AUTO_CLIENT client = {0};
    long small_kib, large_kib;
    start(&daemon, &client, 10);
    double live = bench_decide(&client, RECORDED_DECISIONS, NULL);
    replay(&daemon, RECORDED_DECISIONS / 100, &small_kib);
    double replayed = replay(&daemon, RECORDED_DECISIONS, &large_kib);
    daemon_stop(&daemon);
    printf("%d decisions\n  decide, %d in flight: %.0f a second\n  replay: %.0f a second; %ld KiB at its "
           "peak, and %ld KiB for a hundredth of them\n",
           RECORDED_DECISIONS, IN_FLIGHT, 1e3 / live, 1e3 / replayed, large_kib, small_kib);
    bench_judge("replay / decide, in time", replayed / live, 1.0);
    bench_judge("replay's memory, all / a hundredth", (double)large_kib / (double)small_kib, 1.2);
}
