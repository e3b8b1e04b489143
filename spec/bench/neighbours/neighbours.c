/* How long one agent's heavy work makes another agent's /bin/true, and the stop switch, wait. Three processes
 * take part: one repeats the heavy work, one stops and resumes a third agent, and this one is the neighbour.
 */
#include "heavy.h"

#include "base/file.h"
#include "base/memory.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define CALL_INTERVAL_MS 25
#define STOP_PAUSE_MS 100
#define WARM_UP_CALLS 10
#define IDLE_CALLS 100
#define IDLE_STOPS 10
#define LEAST_SAMPLES 500
#define MOST_SLOWDOWN 15
#define DAEMON_LOG LUNETTE_BUILD "/neighbours.log"

static const char common_policy[] =
    "capability 'true' { effect = 'read', job = function() return { argv = { '/bin/true' } } end }\n"
    "workspace 'tree' { path = '../tree' }\n"
    "allow 'all' { capability = '*' }\n";

static const struct heavy_case *const cases[] = {
    &heavy_reversal, &heavy_large_changes, &heavy_check,  &heavy_when,    &heavy_prune,   &heavy_apply,
    &heavy_slots,    &heavy_waits,         &heavy_tokens, &heavy_hanging, &heavy_pending, &heavy_reload};

/* In memory that the three processes share. */
struct measurement {
    struct samples idle_calls, idle_stops, calls, stops;
    int failed_calls;
    int rounds;
    atomic_bool has_enough_samples;
    atomic_bool is_over;
};

static void sleep_until(double ms)
{
    double left = ms - bench_now_ms();
    if (left > 0)
        usleep((useconds_t)(left * 1e3));
}

/* A call that takes longer than the interval also counts for each call that was due meanwhile. Otherwise a
 * freeze of any length would be one sample, which a percentile leaves out. */
static void time_call(struct client *client, struct samples *samples, int *failures)
{
    AUTO_DOCUMENT reply = {0};
    double began = bench_now_ms();
    heavy_send_call(client, "true", NULL, NULL);
    const value_t *action = heavy_receive(client, &reply);
    double took = bench_now_ms() - began;
    int intervals = (int)(took / CALL_INTERVAL_MS) + 1;
    for (int i = 0; i < intervals; i++)
        samples_add(samples, took - i * CALL_INTERVAL_MS);
    if (!field_is(action, "status", "ok") && (*failures)++ == 0)
        printf("  a call of the neighbour's: %s\n", field_text_or(action, "message", "it did not succeed"));
    sleep_until(began + intervals * CALL_INTERVAL_MS);
}

/* `resume` takes the same path as `stop`, and is timed too, since a stall may meet either. */
static void time_stop(const struct daemon *daemon, struct samples *samples)
{
    for (int is_stop = 1; is_stop >= 0; is_stop--) {
        AUTO_BUFFER in_force = {0};
        double began = bench_now_ms();
        bench_run((const char *[]){bench_program, is_stop ? "stop" : "resume", "--agent", "bystander",
                                   "--state", daemon->state, "--json", NULL},
                  &in_force);
        samples_add(samples, bench_now_ms() - began);
        if ((strstr(buffer_text(&in_force), "bystander") != NULL) != is_stop)
            bench_fail("the stops in force", buffer_text(&in_force));
        poll(NULL, 0, STOP_PAUSE_MS);
    }
}

static void measure_idle(const struct daemon *daemon, struct client *neighbour, struct measurement *measured)
{
    for (int i = 0; i < WARM_UP_CALLS + IDLE_CALLS; i++) {
        if (i == WARM_UP_CALLS)
            measured->idle_calls.count = 0;
        time_call(neighbour, &measured->idle_calls, &measured->failed_calls);
    }
    for (int i = 0; i < IDLE_STOPS; i++)
        time_stop(daemon, &measured->idle_stops);
}

static _Noreturn void repeat_work(const struct heavy_case *heavy, const struct daemon *daemon,
                                  struct measurement *measured)
{
    AUTO_CLIENT client = {0};
    daemon_connect(daemon, &client);
    for (; !measured->has_enough_samples; measured->rounds++)
        heavy->round(daemon, &client, measured->rounds);
    if (heavy->finish)
        heavy->finish();
    bench_exit();
}

static _Noreturn void repeat_stops(const struct daemon *daemon, struct measurement *measured)
{
    while (!measured->is_over)
        time_stop(daemon, &measured->stops);
    bench_exit();
}

static void measure_busy(const struct heavy_case *heavy, const struct daemon *daemon,
                         struct client *neighbour, struct measurement *measured)
{
    int status = 0;
    pid_t stopper = bench_fork();
    if (stopper == 0)
        repeat_stops(daemon, measured);
    pid_t worker = bench_fork();
    if (worker == 0)
        repeat_work(heavy, daemon, measured);
    while (waitpid(worker, &status, WNOHANG) == 0) {
        time_call(neighbour, &measured->calls, &measured->failed_calls);
        measured->has_enough_samples = measured->calls.count >= LEAST_SAMPLES;
    }
    measured->is_over = true;
    if (status != 0)
        bench_miss("the heavy work did not end as it should, or missed a target of its own");
    if (waitpid(stopper, &status, 0) < 0 || status != 0)
        bench_miss("a stop failed");
}

static void print_samples(const char *name, struct samples *idle, struct samples *busy)
{
    printf("  %-9s idle p50 %5.2f ms   busy p50 %7.2f ms   p99 %8.2f ms   slowest %8.2f ms   of %zu\n", name,
           samples_percentile(idle, 50), samples_percentile(busy, 50), samples_percentile(busy, 99),
           samples_percentile(busy, 100), busy->count);
}

static void judge(struct measurement *measured)
{
    if (measured->failed_calls > 0) {
        AUTO_FREE char *text = string_format("%d of the neighbour's calls failed", measured->failed_calls);
        bench_miss(text);
    }
    if (measured->calls.count < LEAST_SAMPLES || measured->stops.count == 0) {
        bench_miss("there are too few samples");
        return;
    }
    printf("  rounds of heavy work: %d\n", measured->rounds);
    print_samples("/bin/true", &measured->idle_calls, &measured->calls);
    print_samples("stop", &measured->idle_stops, &measured->stops);
    bench_judge("neighbour's p99 / idle median",
                samples_percentile(&measured->calls, 99) / samples_percentile(&measured->idle_calls, 50),
                MOST_SLOWDOWN);
    bench_judge("slowest stop / idle median",
                samples_percentile(&measured->stops, 100) / samples_percentile(&measured->idle_stops, 50),
                MOST_SLOWDOWN);
}

/* Workers start with no environment, so in a copy of the program a script takes the launcher's place. Returns
 * the copy's directory. */
static char *copy_with_preload(const char *library)
{
    static const char script[] =
        "from=$(dirname \"$0\")/.. workers=$1/libexec/lunette\n"
        "mkdir \"$1/bin\" && cp \"$0\" \"$1/bin/lunette\" && cp -r \"$from/libexec\" \"$1\"\n"
        "mv \"$workers/lunette-launcher\" \"$1\"\n"
        "printf '#!/bin/sh\\nLD_PRELOAD=%s exec %s \"$@\"\\n' \"$2\" \"$1/lunette-launcher\" "
        ">\"$workers/lunette-launcher\"\n"
        "chmod +x \"$workers/lunette-launcher\"\n";
    char *copy = string_copy(LUNETTE_BUILD "/preloading-XXXXXX");
    if (!mkdtemp(copy))
        bench_fail(copy, strerror(errno));
    bench_run((const char *[]){"sh", "-ec", script, bench_program, copy, library, NULL}, NULL);
    return copy;
}

static void prepare(const struct heavy_case *heavy, const struct daemon *daemon, struct client *neighbour)
{
    AUTO_FREE char *token = daemon_add_agent(daemon, "neighbour");
    AUTO_FREE char *tree = string_format("%s/tree", daemon->folder);
    AUTO_CLIENT client = {0};
    struct error error;
    free(daemon_add_agent(daemon, "bystander"));
    if (folder_make(AT_FDCWD, tree, 0755, &error) < 0)
        bench_fail(tree, error.text);
    daemon_connect(daemon, &client);
    if (heavy->prepare)
        heavy->prepare(daemon, &client);
    /* What an earlier case has left unwritten would slow this one's syncs. */
    bench_run((const char *[]){"sync", "-f", daemon->folder, NULL}, NULL);
    daemon_connect_as(daemon, token, neighbour);
}

static void run_case(const struct heavy_case *heavy, int log)
{
    struct measurement *measured =
        mmap(NULL, sizeof *measured, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (measured == MAP_FAILED)
        bench_fail("mmap", strerror(errno));
    AUTO_FREE char *policy = string_format("%s%s", common_policy, heavy->policy);
    AUTO_FREE char *copy = heavy->launcher_preload ? copy_with_preload(heavy->launcher_preload) : NULL;
    AUTO_FREE char *program = copy ? string_format("%s/bin/lunette", copy) : string_copy(bench_program);
    AUTO_CLIENT neighbour = {0};
    struct daemon daemon;
    printf("%s: %s\n", heavy->name, heavy->description);
    daemon_start_with(&daemon, policy, (struct daemon_options){program, "--max-jobs=8", log});
    prepare(heavy, &daemon, &neighbour);
    measure_idle(&daemon, &neighbour, measured);
    measure_busy(heavy, &daemon, &neighbour, measured);
    daemon_stop(&daemon);
    if (copy)
        bench_run((const char *[]){"rm", "-rf", copy, NULL}, NULL);
    judge(measured);
    munmap(measured, sizeof *measured);
}

void bench_neighbours(void)
{
    AUTO_BUFFER names = {0};
    AUTO_CLOSE int log = open(DAEMON_LOG, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    bool found = false;
    if (log < 0)
        bench_fail(DAEMON_LOG, strerror(errno));
    printf("one agent's heavy work beside another's /bin/true; the daemons log to " DAEMON_LOG "\n");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buffer_format(&names, "%s%s", i > 0 ? ", " : "", cases[i]->name);
        if (!bench_case || strcmp(bench_case, cases[i]->name) == 0) {
            run_case(cases[i], log);
            found = true;
        }
    }
    if (!found)
        bench_fail("the cases are", buffer_text(&names));
}
