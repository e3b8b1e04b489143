/* The policy worker: loads one revision, then answers questions about it, one at a time. */
#include "base/log.h"
#include "base/memory.h"
#include "confine/workers.h"
#include "policy/vm.h"
#include "rpc/wire.h"
#include "rpc/worker.h"
#include "screen/screen.h"

static const struct budget load_budget = {.instructions = 200000000, .memory = 128 * MIB, .time_ms = 5000};
static const struct budget decision_budget = {.instructions = 10000000, .memory = 64 * MIB, .time_ms = 200};

static bool loaded;

static void write_problem(struct writer *problems, const char *file, int64_t line, const char *message)
{
    write_map(problems);
    put_text(problems, "file", file);
    put_int(problems, "line", line);
    put_text(problems, "message", message);
    write_end(problems);
}

static void write_rule_problem(struct writer *problems, const value_t *rule, struct error *error)
{
    error_prepend(error, "redact \"%s\"", field_text_or(rule, "name", ""));
    write_problem(problems, field_text(rule, "file"), field_int(rule, "line", 0), error->text);
}

/* The gateway compiles the same rules, and must never be handed a revision that it cannot. */
static size_t check_redact_rules(const value_t *rules, struct writer *problems)
{
    struct error error;
    size_t count = 0, culprit = 0;
    for (size_t i = 0; i < value_count(rules); i++) {
        if (screen_check_pattern(field_bytes(value_at(rules, i), "find"), &error) < 0) {
            write_rule_problem(problems, value_at(rules, i), &error);
            count++;
        }
    }
    struct screen *screen = count ? NULL : screen_compile(rules, &culprit, &error);
    if (!screen && count++ == 0)
        write_rule_problem(problems, value_at(rules, culprit), &error);
    screen_release(screen);
    return count;
}

/* Answers with `problems`, and if there are none, with the `manifest`. */
static int load(const value_t *bundle, struct writer *reply, struct vm_failure *failure)
{
    static bool tried;
    if (tried)
        return error_set(&failure->error, "a worker loads one revision only");
    tried = true;
    AUTO_WRITER result = {0};
    AUTO_DOCUMENT outcome = {0};
    write_map(reply);
    put_array(reply, "problems");
    if (vm_run("load", bundle, load_budget, &result, failure) < 0) {
        write_problem(reply, failure->file[0] ? failure->file : NULL, failure->line, failure->error.text);
        return 0;
    }
    writer_decode(&result, &outcome);
    const value_t *problems = field(&outcome.root, "problems");
    const value_t *manifest = field(&outcome.root, "manifest");
    for (size_t i = 0; i < value_count(problems); i++)
        write_value(reply, value_at(problems, i));
    loaded = check_redact_rules(field(manifest, "redact"), reply) + value_count(problems) == 0;
    write_end(reply);
    if (loaded) {
        put_value(reply, "manifest", manifest);
        vm_freeze();
    }
    return 0;
}

static int ask(const char *function, const value_t *question, struct writer *reply,
               struct vm_failure *failure)
{
    if (!loaded)
        return error_set(&failure->error, "no policy is loaded");
    if (vm_run(function, question, decision_budget, reply, failure) == 0)
        return 0;
    return failure->file[0] ? error_wrap(&failure->error, "%s:%d", failure->file, failure->line) : -1;
}

static int decide(const value_t *call, struct writer *reply, struct vm_failure *failure)
{
    return ask("decide", call, reply, failure);
}

static int capabilities(const value_t *caller, struct writer *reply, struct vm_failure *failure)
{
    return ask("capabilities", caller, reply, failure);
}

static const struct {
    const char *name;
    int (*answer)(const value_t *body, struct writer *reply, struct vm_failure *failure);
} requests[] = {{"load", load}, {"decide", decide}, {"capabilities", capabilities}};

static int serve_one(struct wire *wire, struct error *error)
{
    AUTO_MESSAGE request = {0};
    AUTO_WRITER reply = {0};
    struct vm_failure failure = {.error = {"there is no such request"}};
    if (wire_receive(wire, &request, -1, error) < 0)
        return -1;
    int outcome = -1;
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        if (strcmp(requests[i].name, request.name) == 0)
            outcome = requests[i].answer(request.body, &reply, &failure);
    }
    if (outcome == 0)
        wire_queue(wire, MESSAGE_REPLY, request.id, "", writer_finish(&reply), NULL);
    else
        wire_queue(wire, MESSAGE_FAILURE, request.id, failure.error.text, span_of(""), NULL);
    return wire_drain(wire, error);
}

int main(void)
{
    struct vm_failure failure = {0};
    struct wire wire;
    worker_expect_socket();
    wire_open(&wire, WORKER_SOCKET);
    if (vm_open(&failure) < 0 || confine_policy_worker(&failure.error) < 0) {
        log_line("policy worker: %s", failure.error.text);
        return 1;
    }
    while (serve_one(&wire, &failure.error) == 0)
        continue;
    return 0;
}
