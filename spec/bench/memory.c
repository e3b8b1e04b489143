/* Memory operations in a namespace of 100,000 entries, beside the same in one of 1,000. */
#include "bench.h"

#include "base/memory.h"

#include <stdio.h>

#define ROUNDS 300
#define IN_FLIGHT 64

enum operation { PUT, GET, LIST, SEARCH, DELETE, OPERATION_COUNT };
static const char *const names[] = {"memory_put", "memory_get", "memory_list", "memory_search",
                                    "memory_delete"};

static const char policy[] = "use 'memory' { max_entries = 200000, max_size = '1GiB' }\n"
                             "allow 'bench' { capability = '*' }\n";

/* An entry has a word of its own, one that it shares with a tenth of the others, and some that all have. */
static void send_call(struct client *client, enum operation operation, int number)
{
    AUTO_WRITER request = {0};
    AUTO_FREE char *key = string_format("note/%06d", number);
    AUTO_FREE char *value =
        string_format("the build of part%d failed in group%d after a minute", number, number % 10);
    AUTO_FREE char *words = string_format("build group%d part%d", number % 10, number);
    struct error error;
    write_map(&request);
    put_text(&request, "capability", names[operation]);
    put_map(&request, "args");
    put_text(&request,
             operation == LIST     ? "from"
             : operation == SEARCH ? "words"
                                   : "key",
             operation == SEARCH ? words : key);
    put_text(&request, "value", operation == PUT ? value : NULL);
    if (client_send(client, "call", writer_finish(&request), &error) < 0)
        bench_fail("call", error.text);
}

static void expect_success(struct client *client, enum operation operation)
{
    AUTO_DOCUMENT reply = {0};
    struct error error;
    if (client_receive(client, 60000, &reply, &error) < 0)
        bench_fail("call", error.text);
    const value_t *action = value_at(&reply.root, 3), *result = field(action, "result");
    if (!field_is(action, "status", "ok") ||
        !(operation == PUT || field(result, "value") || field_true(result, "deleted") ||
          value_count(field(result, "entries")) > 0))
        bench_fail(names[operation], field_text_or(action, "message", "it found nothing"));
}

static void fill(struct client *client, int count)
{
    for (int sent = 0; sent < count + IN_FLIGHT; sent++) {
        if (sent < count)
            send_call(client, PUT, sent);
        if (sent >= IN_FLIGHT)
            expect_success(client, PUT);
    }
}

void bench_memory(void)
{
    static const int sizes[] = {1000, 100000};
    static struct samples times[2][OPERATION_COUNT];
    struct daemon daemons[2];
    struct client clients[2] = {0};
    for (size_t side = 0; side < 2; side++) {
        daemon_start(&daemons[side], policy);
        daemon_connect(&daemons[side], &clients[side]);
        fill(&clients[side], sizes[side]);
    }
    /* Each round deletes an entry, then puts it back and finds it. */
    for (int turn = 0; turn < ROUNDS * 2 * OPERATION_COUNT; turn++) {
        int side = turn / OPERATION_COUNT % 2, number = turn / OPERATION_COUNT * 7919 % sizes[side];
        enum operation operation = (enum operation)((turn + DELETE) % OPERATION_COUNT);
        double began = bench_now_ms();
        send_call(&clients[side], operation, number);
        expect_success(&clients[side], operation);
        samples_add(&times[side][operation], bench_now_ms() - began);
    }
    printf("memory with 1,000 entries and with 100,000, whole calls, %d rounds in turn\n", ROUNDS);
    for (enum operation operation = 0; operation < OPERATION_COUNT; operation++) {
        double small = samples_percentile(&times[0][operation], 50),
               large = samples_percentile(&times[1][operation], 50);
        AUTO_FREE char *label =
            string_format("%-13s p50 %5.2f ms / %5.2f ms", names[operation], large, small);
        bench_judge(label, large / small, 2.0);
    }
    for (size_t side = 0; side < 2; side++) {
        client_close(&clients[side]);
        daemon_stop(&daemons[side]);
    }
}
