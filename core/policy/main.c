/* The policy worker: loads one revision, then answers questions about it, one at a time. */
#include "base/log.h"
#include "base/memory.h"
#include "confine/workers.h"
#include "crypto/crypto.h"
#include "policy/handlers.h"
#include "rpc/wire.h"
#include "rpc/worker.h"
#include <poll.h>

/* Set once a revision has loaded. */
static struct screen *loaded_screen;

static void write_problem(struct writer *problems, const char *file, int64_t line, const char *message)
{
    write_map(problems);
    put_text(problems, "file", file);
    put_int(problems, "line", line);
    put_text(problems, "message", message);
    write_end(problems);
}

static void write_problem_of(struct writer *problems, const char *kind, const value_t *declared,
                             const char *text)
{
    AUTO_FREE char *message = string_format("%s \"%s\": %s", kind, field_text_or(declared, "name", ""), text);
    write_problem(problems, field_text(declared, "file"), field_int(declared, "line", 0), message);
}

static int check_match(void *context, struct span question, struct document *answer, struct error *error)
{
    (void)context;
    AUTO_DOCUMENT body = {0};
    AUTO_WRITER reply = {0};
    if (document_decode(&body, question, error) < 0 ||
        call_with_decision_budget("match", &body.root, &reply, error) < 0)
        return -1;
    writer_decode(&reply, answer);
    return 0;
}

/* The gateway compiles the same rules, and must never be handed a revision that it cannot. */
static struct screen *compile_screen(const value_t *rules, struct writer *problems)
{
    struct error error;
    bool sound = true, has_own = false;
    for (size_t i = 0; i < value_count(rules); i++) {
        const value_t *rule = value_at(rules, i);
        has_own |= !field(rule, "starts");
        if (screen_check_rule(rule, &error) < 0) {
            write_problem_of(problems, field_text_or(rule, "kind", ""), rule, error.text);
            sound = false;
        }
    }
    size_t culprit = 0;
    struct screen *screen = sound ? screen_new(rules) : NULL;
    if (screen && has_own && screen_compile(screen, &culprit, &error) < 0) {
        write_problem_of(problems, "redact", value_at(rules, culprit), error.text);
        screen_release(screen);
        return NULL;
    }
    if (screen)
        screen_set_consultant(screen, (struct screen_consultant){check_match});
    return screen;
}

/* Returns how many tests there are, or -1 if any fails. */
static int64_t run_tests(struct screen *screen, struct writer *problems)
{
    AUTO_WRITER writer = {0};
    AUTO_DOCUMENT report = {0};
    struct error error;
    if (handle_test(screen, &(value_t){.type = MSGPACK_OBJECT_MAP}, &writer, &error) < 0) {
        write_problem(problems, NULL, 0, error.text);
        return -1;
    }
    writer_decode(&writer, &report);
    const value_t *tests = field(&report.root, "tests");
    bool passed = true;
    for (size_t i = 0; i < value_count(tests); i++) {
        const value_t *failure = value_at(field(value_at(tests, i), "failures"), 0);
        if (failure)
            write_problem_of(problems, "test", value_at(tests, i), value_bytes(failure).data);
        passed &= !failure;
    }
    return passed ? (int64_t)value_count(tests) : -1;
}

/* Answers with `problems`, and if there are none, with the `manifest`. */
static void load(const value_t *bundle, bool with_tests, struct writer *reply)
{
    AUTO_WRITER result = {0};
    AUTO_DOCUMENT outcome = {0};
    struct vm_failure failure;
    write_map(reply);
    put_array(reply, "problems");
    if (vm_run("load", bundle, budget_of_load, &result, &failure) < 0) {
        write_problem(reply, failure.file[0] ? failure.file : NULL, failure.line, failure.error.text);
        return;
    }
    writer_decode(&result, &outcome);
    const value_t *problems = field(&outcome.root, "problems"), *manifest = field(&outcome.root, "manifest");
    for (size_t i = 0; i < value_count(problems); i++)
        write_value(reply, value_at(problems, i));
    struct screen *screen = compile_screen(field(manifest, "redact"), reply);
    if (!screen || value_count(problems) > 0)
        return;
    vm_freeze();
    int64_t passed = with_tests ? run_tests(screen, reply) : 0;
    write_end(reply);
    put_int(reply, "tests", passed);
    if (passed < 0)
        return;
    put_value(reply, "manifest", manifest);
    loaded_screen = screen;
}

static const struct {
    const char *name;
    handler_fn *answer;
} handlers[] = {{"decide", handle_decide}, {"replay", handle_replay},     {"explain", handle_explain},
                {"test", handle_test},     {"warnings", handle_warnings}, {"inventory", handle_inventory}};

static const char *const plain_requests[] = {"capabilities", "notices", "hiding", "next_step",
                                             "alerts",       "match",   "shape"};

/* The first request is "load", or "load_and_test". */
static int answer(const struct message *request, struct writer *reply, struct error *error)
{
    static bool is_first = true;
    if (is_first) {
        is_first = false;
        load(request->body, strcmp(request->name, "load_and_test") == 0, reply);
        memory_give_back();
        return 0;
    }
    for (size_t i = 0; loaded_screen && i < COUNT_OF(handlers); i++) {
        if (strcmp(handlers[i].name, request->name) == 0)
            return handlers[i].answer(loaded_screen, request->body, reply, error);
    }
    for (size_t i = 0; loaded_screen && i < COUNT_OF(plain_requests); i++) {
        if (strcmp(plain_requests[i], request->name) == 0)
            return call_with_decision_budget(request->name, request->body, reply, error);
    }
    return error_set(error, loaded_screen ? "there is no such question" : "no policy is loaded");
}

/* Returns 1 if a request had come in whole. `matches` is opened when the gateway hands its socket over. */
static int serve_one(struct wire *wire, struct wire *matches, struct error *error)
{
    AUTO_MESSAGE request = {0};
    AUTO_WRITER reply = {0};
    int has_come = wire->fd < 0 ? 0 : wire_next(wire, &request, error);
    if (has_come <= 0)
        return has_come;
    if (strcmp(request.name, "serve_matches") == 0 && matches->fd < 0) {
        wire_open(matches, fd_list_take(&request.fds, 0));
        return 1;
    }
    if (answer(&request, &reply, error) == 0)
        wire_queue(wire, MESSAGE_REPLY, request.id, "", writer_finish(&reply), NULL);
    else
        wire_queue(wire, MESSAGE_FAILURE, request.id, error->text, span_of(""), NULL);
    return wire_drain(wire, error) < 0 ? -1 : 1;
}

/* The gateway's whole loop waits for an answer about a match, so those go first. */
static void serve(struct wire *others, struct wire *matches)
{
    struct error error;
    for (int served = 0; others->fd >= 0 || matches->fd >= 0;) {
        struct wire *wires[] = {matches, others};
        struct pollfd waits[] = {{matches->fd, POLLIN}, {others->fd, POLLIN}};
        if (served == 0 || matches->fd >= 0)
            poll(waits, COUNT_OF(waits), served > 0 ? 0 : -1);
        served = 0;
        for (size_t i = 0; i < COUNT_OF(wires) && served == 0; i++) {
            served = waits[i].revents && wire_fill(wires[i], &error) < 0
                         ? -1
                         : serve_one(wires[i], matches, &error);
            if (served < 0)
                wire_close(wires[i]);
        }
        served = served != 0;
    }
}

int main(void)
{
    struct vm_failure failure = {0};
    struct wire wire;
    worker_expect_socket();
    crypto_start();
    wire_open(&wire, WORKER_SOCKET);
    if (vm_open(&failure) < 0 || confine_policy_worker(&failure.error) < 0) {
        log_line("policy worker: %s", failure.error.text);
        return 1;
    }
    serve(&wire, &(struct wire){.fd = -1});
    return 0;
}
