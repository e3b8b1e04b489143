/* Heavy cases that keep the policy's Lua busy. */
#include "heavy.h"

#include "base/memory.h"

#define MATCHES 110000
/* With the common policy and the file that each round changes, these reach the limits of docs/policy.md. */
#define LARGE_FILES 1998
#define LARGE_FILE_SIZE (8 * MIB / (LARGE_FILES + 2))
#define RULES_PER_FILE 5
#define REDACT_RULES 256

static const char check_policy[] =
    "capability 'print' { effect = 'read', limits = { output = '4MiB', time = '10m' },\n"
    "  job = function() return { argv = { 'seq', '-f', 'ID-%06g', '110000' } } end }\n"
    "redact 'ids' { capability = 'print', find = [[ID-\\d{6}]],\n"
    "  check = function(text) return '#' .. text:sub(-2) end }\n";

static void print_matches(const struct daemon *daemon, struct client *client, int number)
{
    (void)daemon, (void)number;
    AUTO_DOCUMENT reply = {0};
    AUTO_BUFFER expected = {0};
    heavy_send_call(client, "print", NULL, NULL);
    for (int i = 1; i <= MATCHES; i++)
        buffer_format(&expected, "#%02d\n", i % 100);
    if (!span_equal(field_bytes(heavy_receive_action(client, "ok", &reply), "stdout"),
                    buffer_span(&expected)))
        bench_fail("the output", "check has not replaced every match");
}

const struct heavy_case heavy_check = {"check", "a check rule with 110,000 matches", check_policy,
                                       .round = print_matches};

/* Together the rules use most of a decision's 10 million instructions. Only the last matches, and the first
 * matching rule gives the code, so that code shows that all have run. */
static const char when_policy[] =
    "capability 'slow' { effect = 'read', job = function() return { argv = { '/bin/true' } } end }\n"
    "for rule = 1, 20 do\n"
    "  deny (('slow-%02d'):format(rule)) { capability = 'slow', code = 'rule_' .. rule, when = function()\n"
    "    local sum = 0\n"
    "    for n = 1, 200000 do sum = sum + n end\n"
    "    return sum > 0 and rule == 20\n"
    "  end }\n"
    "end\n";

static void meet_slow_rules(const struct daemon *daemon, struct client *client, int number)
{
    (void)daemon, (void)number;
    enum { IN_FLIGHT = 4 };
    AUTO_DOCUMENT reply = {0};
    for (int i = 0; i < IN_FLIGHT; i++)
        heavy_send_call(client, "slow", NULL, NULL);
    for (int i = 0; i < IN_FLIGHT; i++) {
        const value_t *action = heavy_receive_action(client, "denied", &reply);
        if (!field_is(action, "code", "rule_20"))
            bench_fail("the last rule did not decide", field_text_or(action, "code", "there is no code"));
    }
}

const struct heavy_case heavy_when = {"when", "calls that meet 20 slow when rules, four at a time",
                                      when_policy, .round = meet_slow_rules};

static void write_large_policy(const struct daemon *daemon, struct client *client)
{
    (void)client;
    for (int file = 0; file < LARGE_FILES; file++) {
        AUTO_FREE char *name = string_format("policy/%d.lua", file);
        AUTO_BUFFER text = {0};
        buffer_format(&text,
                      "capability 'tool%d' { effect = 'read', input = { name = types.name() },\n"
                      "  job = function(args) return { argv = { 'echo', args.name } } end }\n",
                      file);
        for (int rule = 0; rule < RULES_PER_FILE; rule++)
            buffer_format(&text,
                          "allow 'allow%1$d-%2$d' { team = 'team%2$d', capability = 'tool%1$d' }\n"
                          "deny 'deny%1$d-%2$d' { team = 'team%2$d', capability = 'tool%1$d',\n"
                          "  when = function(call) return call.args.name == 'name%2$d' end }\n",
                          file, rule);
        if (file < REDACT_RULES)
            buffer_format(&text, "redact 'redact%1$d' { find = [[KEY%1$d-[0-9a-f]{16}]] }\n", file);
        while (text.size + 80 < LARGE_FILE_SIZE)
            buffer_format(&text, "-- A comment fills the file to its share of the largest policy.\n");
        heavy_write_file(daemon, name, buffer_span(&text));
    }
}

static void reload_large_policy(const struct daemon *daemon, struct client *client, int number)
{
    AUTO_FREE char *name = string_format("round%d", number);
    AUTO_FREE char *text = string_format(
        "capability '%s' { effect = 'read', job = function() return { argv = { '/bin/true' } } end }\n",
        name);
    AUTO_BUFFER printed = {0};
    AUTO_DOCUMENT reply = {0};
    heavy_write_file(daemon, "policy/round.lua", span_of(text));
    bench_run((const char *[]){bench_program, "reload", "--state", daemon->state, NULL}, &printed);
    bench_call_named(client, name);
    heavy_send_call(client, "tool0", "name", "loaded");
    heavy_receive_action(client, "ok", &reply);
}

const struct heavy_case heavy_reload = {
    "reload", "a reload of 2,000 files and 8 MiB: 2,000 capabilities, 20,000 rules and 256 patterns", "",
    .prepare = write_large_policy, .round = reload_large_policy};
