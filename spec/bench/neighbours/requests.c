/* Heavy cases that fill the daemon's slots, tables and batches with requests. */
#include "heavy.h"

#include "base/memory.h"

#include <stdio.h>
#include <time.h>

#define SLEEPS 8
#define SLEEP_MS 6000
#define WAITING_CONNECTIONS 32
#define WAITS_EACH 128
#define WRONG_TOKENS 4
#define DECISIONS_PER_TOKEN 63
#define PENDING_AGENTS 50
#define PENDING_EACH 100
#define MOST_PENDING_COST 12

static const char policy[] = HEAVY_ASKED_POLICY
    "capability 'sleep' { effect = 'read', job = function() return { argv = { 'sleep', '6' } } end }\n";

static void fill_slots(const struct daemon *daemon, struct client *client, int number)
{
    (void)daemon, (void)number;
    AUTO_DOCUMENT reply = {0};
    double began = bench_now_ms();
    for (int i = 0; i < SLEEPS; i++)
        heavy_send_call(client, "sleep", NULL, NULL);
    for (int i = 0; i < SLEEPS; i++) {
        heavy_receive_action(client, "ok", &reply);
        if (bench_now_ms() - began < SLEEP_MS)
            bench_fail("sleep", "it ended early");
    }
}

const struct heavy_case heavy_slots = {"slots", "eight of sleep 6, with --max-jobs 8", policy,
                                       .round = fill_slots};

/* Requests are read in order, so a reply to one more shows that the waits have been read and are open. */
static void open_waits(struct client *client, const char *id)
{
    AUTO_WRITER nothing = {0};
    AUTO_DOCUMENT reply = {0};
    struct error error;
    for (int i = 0; i < WAITS_EACH; i++)
        heavy_send_id(client, "action.wait", id);
    write_map(&nothing);
    heavy_send(client, "api.info", &nothing);
    if (client_receive(client, HEAVY_PATIENCE_MS, &reply, &error) < 0)
        bench_fail("action.wait", error.text);
    if (value_int(value_at(&reply.root, 1), -1) != client->last_id)
        bench_fail("action.wait", "it did not wait");
}

/* The action stays pending through all rounds, so that nothing but the closing can end a wait. */
static void abandon_waits(const struct daemon *daemon, struct client *client, int number)
{
    static char id[ACTION_ID_SIZE];
    AUTO_FREE struct client *waiting = memory_new(WAITING_CONNECTIONS * sizeof *waiting);
    AUTO_CLIENT newcomer = {0};
    if (number == 0)
        heavy_ask(client, NULL, id);
    for (size_t i = 0; i < WAITING_CONNECTIONS; i++) {
        daemon_connect(daemon, &waiting[i]);
        open_waits(&waiting[i], id);
    }
    for (size_t i = 0; i < WAITING_CONNECTIONS; i++)
        client_close(&waiting[i]);
    daemon_connect(daemon, &newcomer);
    bench_call_named(&newcomer, "true");
}

const struct heavy_case heavy_waits = {"waits", "4,096 of action.wait on connections that then close", policy,
                                       .round = abandon_waits};

static void send_decisions(struct client *client)
{
    for (int i = 0; i < DECISIONS_PER_TOKEN; i++) {
        AUTO_WRITER parameters = {0};
        write_map(&parameters);
        put_text(&parameters, "capability", "true");
        heavy_send(client, "decide", &parameters);
    }
}

static void vote_with_wrong_token(const struct daemon *daemon, const char *id)
{
    AUTO_CLIENT stranger = {0};
    AUTO_WRITER vote = {0};
    AUTO_DOCUMENT result = {0};
    struct error error;
    write_map(&vote);
    put_text(&vote, "token", "not a token");
    put_text(&vote, "id", id);
    put_text(&vote, "decision", "approve");
    if (client_open(&stranger, daemon->address, NULL, &error) < 0)
        bench_fail("connect", error.text);
    if (client_call(&stranger, "approval.vote", writer_finish(&vote), HEAVY_PATIENCE_MS, &result, &error) ==
        0)
        bench_fail("approval.vote", "a wrong token was accepted");
    if (!strstr(error.text, "token"))
        bench_fail("approval.vote", error.text);
}

static void mix_in_wrong_tokens(const struct daemon *daemon, struct client *client, int number)
{
    static char id[ACTION_ID_SIZE];
    AUTO_DOCUMENT reply = {0};
    if (number == 0)
        heavy_ask(client, NULL, id);
    for (int i = 0; i < WRONG_TOKENS; i++)
        send_decisions(client);
    for (int i = 0; i < WRONG_TOKENS; i++) {
        vote_with_wrong_token(daemon, id);
        for (int answered = 0; answered < DECISIONS_PER_TOKEN; answered++) {
            const value_t *decided = heavy_receive(client, &reply);
            if (!field_is(decided, "decision", "allow") || !field(decided, "receipt"))
                bench_fail("decide", "the answer is not a recorded allow");
        }
    }
}

const struct heavy_case heavy_tokens = {"tokens", "wrong approver tokens among 252 decisions in flight",
                                        policy, .round = mix_in_wrong_tokens};

/* An agent may have only 100 calls pending. */
static struct {
    struct client client;
    char ids[PENDING_EACH][ACTION_ID_SIZE];
} agents[PENDING_AGENTS];

static void make_pending(int count)
{
    AUTO_DOCUMENT reply = {0};
    for (int agent = 0; agent < count; agent++) {
        for (int i = 0; i < PENDING_EACH; i++)
            heavy_send_call(&agents[agent].client, "asked", NULL, NULL);
        for (int i = 0; i < PENDING_EACH; i++)
            snprintf(agents[agent].ids[i], ACTION_ID_SIZE, "%s",
                     field_text_or(heavy_receive_action(&agents[agent].client, "pending", &reply), "id", ""));
    }
}

static void withdraw_pending(int count)
{
    for (int agent = 0; agent < count; agent++) {
        for (int i = 0; i < PENDING_EACH; i++)
            heavy_send_id(&agents[agent].client, "action.cancel", agents[agent].ids[i]);
        for (int i = 0; i < PENDING_EACH; i++)
            heavy_receive_cancelled(&agents[agent].client);
    }
}

static double cpu_ms(pid_t process)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &used) < 0)
        bench_fail("the gateway's processor time", "it cannot be read");
    return (double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6;
}

static double cpu_ms_for_pending(pid_t gateway, int count)
{
    double before = cpu_ms(gateway);
    make_pending(count);
    double used = cpu_ms(gateway) - before;
    withdraw_pending(count);
    return used;
}

/* Before the neighbour starts, whose calls would count in the gateway's time. */
static void compare_pending_costs(const struct daemon *daemon, struct client *client)
{
    (void)client;
    static struct samples few;
    for (int agent = 0; agent < PENDING_AGENTS; agent++) {
        AUTO_FREE char *name = string_format("waiting%d", agent);
        AUTO_FREE char *token = daemon_add_agent(daemon, name);
        daemon_connect_as(daemon, token, &agents[agent].client);
    }
    pid_t gateway = heavy_find_worker(daemon, "gateway");
    for (int round = 0; round < 3; round++)
        samples_add(&few, cpu_ms_for_pending(gateway, PENDING_AGENTS / 10));
    double many = cpu_ms_for_pending(gateway, PENDING_AGENTS);
    printf("  the gateway's processor time: %.0f ms for 500, and %.0f ms for 5,000\n",
           samples_percentile(&few, 50), many);
    bench_judge("5,000 / 500", many / samples_percentile(&few, 50), MOST_PENDING_COST);
}

static void make_and_withdraw_pending(const struct daemon *daemon, struct client *client, int number)
{
    (void)daemon, (void)client, (void)number;
    make_pending(PENDING_AGENTS);
    withdraw_pending(PENDING_AGENTS);
}

const struct heavy_case heavy_pending = {"pending", "5,000 calls become pending, and are withdrawn", policy,
                                         .prepare = compare_pending_costs,
                                         .round = make_and_withdraw_pending};
