/* Recorded decisions, beside OPA's unrecorded ones over HTTP, on rules that say the same. */
#include "bench.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/reader.h"

#include <poll.h>
#include <stdio.h>

#define ROUNDS 10
#define DECISIONS_PER_ROUND 10000
#define IN_FLIGHT 32
#define TEAMS 8

static const char own_rules[] =
    "capability 'test' { effect = 'read', input = { repo = types.name() }, target = 'repo',\n"
    "  job = function(args) return { argv = { 'make', '-C', args.repo } } end }\n"
    "allow 'bench' { team = 'bench', capability = 'test', target = 'shop' }\n"
    "deny 'never' { when = function(call) return call.args.repo == 'other' end }\n"
    "for n = 1, 8 do allow ('r' .. n) { team = 'team' .. n, capability = 'test', target = 'repo' .. n } "
    "end\n";

static const char question[] = "{\"input\":{\"agent\":\"bench\",\"team\":\"bench\",\"environment\":\"bench\","
                               "\"capability\":\"test\",\"args\":{\"repo\":\"shop\"}}}";

static void start_opa(const char *folder, int port)
{
    static const char rule[] =
        "granted if { input.team == \"%s\"; input.capability == \"test\"; input.args.repo == \"%s\" }\n";
    AUTO_FREE char *path = string_format("%s/rules.rego", folder);
    AUTO_FREE char *address = string_format("127.0.0.1:%d", port);
    AUTO_BUFFER rules = {0};
    struct error error;
    buffer_add(&rules,
               span_of("package bench\ndefault allow := false\nallow if { valid; granted; not denied }\n"
                       "valid if regex.match(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$`, input.args.repo)\n"
                       "denied if input.args.repo == \"other\"\n"));
    buffer_format(&rules, rule, "bench", "shop");
    for (int team = 1; team <= TEAMS; team++) {
        AUTO_FREE char *name = string_format("team%d", team);
        AUTO_FREE char *repo = string_format("repo%d", team);
        buffer_format(&rules, rule, name, repo);
    }
    if (file_create(AT_FDCWD, path, 0644, buffer_span(&rules), &error) < 0)
        bench_fail("opa", error.text);
    bench_start_peer((const char *[]){(LUNETTE_BUILD "/peers/opa/bin/opa"), "run", "--server",
                                      "--skip-version-check", "--log-level=error", "--addr", address, path,
                                      NULL});
}

/* Each connection has one request open. A reply this small comes whole. Returns the milliseconds for all. */
static double ask_opa(struct pollfd *connections, struct samples *samples)
{
    AUTO_FREE char *request = string_format(
        "POST /v1/data/bench/allow HTTP/1.1\r\nHost: localhost\r\nContent-Length: %zu\r\n\r\n%s",
        sizeof question - 1, question);
    double began = bench_now_ms(), sent_at[IN_FLIGHT];
    char reply[1024];
    for (int i = 0; i < IN_FLIGHT; i++) {
        sent_at[i] = bench_now_ms();
        file_write_all(connections[i].fd, span_of(request));
    }
    for (int sent = IN_FLIGHT, answered = 0;
         answered < DECISIONS_PER_ROUND && poll(connections, IN_FLIGHT, -1) > 0;) {
        for (int i = 0; i < IN_FLIGHT; i++) {
            if (!connections[i].revents)
                continue;
            ssize_t size = read(connections[i].fd, reply, sizeof reply);
            if (size <= 0 || !span_has((struct span){reply, (size_t)size}, "{\"result\":true}"))
                bench_fail("opa", "the answer is not true");
            if (answered++ % BENCH_SAMPLED == 0)
                samples_add(samples, bench_now_ms() - sent_at[i]);
            sent_at[i] = bench_now_ms();
            if (sent++ < DECISIONS_PER_ROUND)
                file_write_all(connections[i].fd, span_of(request));
        }
    }
    return bench_now_ms() - began;
}

void bench_opa(void)
{
    static struct samples own, peer;
    struct daemon daemon;
    struct pollfd connections[IN_FLIGHT];
    AUTO_CLIENT client = {0};
    double own_ms = 0, peer_ms = 0, total = ROUNDS * DECISIONS_PER_ROUND;
    int port = bench_free_port();
    daemon_start(&daemon, own_rules);
    daemon_connect(&daemon, &client);
    start_opa(daemon.folder, port);
    for (int i = 0; i < IN_FLIGHT; i++)
        connections[i] = (struct pollfd){bench_connect(port), POLLIN};
    for (int round = 0; round < ROUNDS; round++) {
        own_ms += bench_decide(&client, DECISIONS_PER_ROUND, &own) * DECISIONS_PER_ROUND;
        /* The daemon indexes and signs after the fact, which must not fall into OPA's time. */
        poll(NULL, 0, 1500);
        peer_ms += ask_opa(connections, &peer);
    }
    for (int i = 0; i < IN_FLIGHT; i++)
        close(connections[i].fd);
    bench_stop_peers();
    daemon_stop(&daemon);
    printf("%.0f decisions, %d in flight, in %d rounds in turn: %.0f a second, and OPA %.0f\n", total,
           IN_FLIGHT, ROUNDS, total * 1e3 / own_ms, total * 1e3 / peer_ms);
    samples_print("OPA", &peer);
    samples_print("decide", &own);
    bench_judge_at_least("decide / OPA, in rate", peer_ms / own_ms, 2.0);
}
