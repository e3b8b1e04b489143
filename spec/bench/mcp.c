/* A call through `lunette mcp`, beside the same over msgpack-RPC. */
#include "bench.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/reader.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#define WARM_UP_ROUNDS 20
#define ROUNDS 300
#define PAUSE_MS 25

static const char policy[] =
    "capability 'true' { effect = 'read', job = function() return { argv = { '/bin/true' } } end }\n"
    "allow 'bench' { team = 'bench', capability = 'true' }\n";

static pid_t start_bridge(const struct daemon *daemon, int *input, int *output)
{
    int to[2], from[2];
    if (pipe2(to, O_CLOEXEC) < 0 || pipe2(from, O_CLOEXEC) < 0)
        bench_fail("mcp", "no pipe");
    pid_t pid = fork();
    if (pid == 0) {
        dup2(to[0], STDIN_FILENO);
        dup2(from[1], STDOUT_FILENO);
        setenv("LUNETTE_TOKEN", daemon->token, true);
        setenv("LUNETTE_ADDRESS", daemon->address, true);
        execl(bench_program, bench_program, "mcp", NULL);
        _exit(127);
    }
    fd_close(&to[0]);
    fd_close(&from[1]);
    *input = to[1];
    *output = from[0];
    return pid;
}

static void call_by_mcp(int input, int output)
{
    char line[4096];
    file_write_all(
        input,
        span_of("{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"true\"}}\n"));
    ssize_t size = read(output, line, sizeof line);
    if (size <= 0 || line[size - 1] != '\n' ||
        !span_has((struct span){line, (size_t)size}, "\"status\":\"ok\""))
        bench_fail("mcp", "the call did not succeed");
}

void bench_mcp(void)
{
    static struct samples mcp, rpc;
    struct daemon daemon;
    AUTO_CLIENT client = {0};
    int input, output;
    daemon_start(&daemon, policy);
    daemon_connect(&daemon, &client);
    pid_t bridge = start_bridge(&daemon, &input, &output);
    for (int round = 0; round < WARM_UP_ROUNDS + ROUNDS; round++) {
        if (round == WARM_UP_ROUNDS)
            mcp.count = rpc.count = 0;
        poll(NULL, 0, PAUSE_MS);
        double began = bench_now_ms();
        bench_call_named(&client, "true");
        samples_add(&rpc, bench_now_ms() - began);
        poll(NULL, 0, PAUSE_MS);
        began = bench_now_ms();
        call_by_mcp(input, output);
        samples_add(&mcp, bench_now_ms() - began);
    }
    fd_close(&input);
    waitpid(bridge, NULL, 0);
    fd_close(&output);
    daemon_stop(&daemon);
    printf("/bin/true, %d rounds in turn: p50 %.2f ms over msgpack-RPC, %.2f ms through lunette mcp\n",
           ROUNDS, samples_percentile(&rpc, 50), samples_percentile(&mcp, 50));
    bench_judge("MCP / msgpack-RPC", samples_percentile(&mcp, 50) / samples_percentile(&rpc, 50), 1.5);
}
