#include "gateway/workers/policy.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "gateway/workers/policy_checks.h"
#include "rpc/loop.h"

/* Far beyond the worker's own deadline: it is for a worker that can no longer keep one. */
#define SILENCE_LIMIT_MS 2000
/* How long questions wait for the monitor to replace a dead worker, before they fail. */
#define REPLACEMENT_WAIT_MS 5000

struct question {
    struct gateway *gateway;
    struct revision *revision;
    struct fair_ticket turn;
    const char *name;
    struct writer body;
    revision_reply_fn *done;
    void *context;
};

static void on_silence(void *context)
{
    struct revision *revision = context;
    AUTO_WRITER pid = {0};
    write_int(&pid, revision->worker_pid);
    channel_call(revision->gateway->monitor, "policy_stuck", writer_finish(&pid), NULL, NULL, NULL);
}

static void stop_waiting_for_worker(void *context)
{
    struct gateway *gateway = context;
    fair_set_paused(&gateway->decisions, false);
}

static void on_worker_lost(void *owner, const char *reason)
{
    (void)reason;
    struct revision *revision = owner;
    struct gateway *gateway = revision->gateway;
    if (revision != gateway->revision)
        return;
    fair_set_paused(&gateway->decisions, true);
    timer_start(gateway->policy_absence, REPLACEMENT_WAIT_MS);
}

struct revision *revision_new(struct gateway *gateway, struct message *offer, struct error *error)
{
    size_t culprit;
    struct screen *screen = screen_new(field(field(offer->body, "manifest"), "redact"));
    if (screen_compile(screen, &culprit, error) < 0) {
        screen_release(screen);
        return NULL;
    }
    struct revision *revision = memory_new(sizeof *revision);
    *revision = (struct revision){.gateway = gateway, .holders = 1, .screen = screen};
    revision->hash = string_copy(field_text_or(offer->body, "revision", ""));
    document_copy(&revision->authorities, field(offer->body, "authorities"));
    revision->has_alerts = field_int(field(field(offer->body, "manifest"), "counts"), "alert", 0) > 0;
    document_copy(&revision->confidential, field(field(offer->body, "manifest"), "confidential"));
    document_copy(&revision->collectors, field(field(offer->body, "manifest"), "collectors"));
    document_copy(&revision->console, field(field(offer->body, "manifest"), "console"));
    revision->worker_pid = field_int(offer->body, "pid", 0);
    revision->worker =
        channel_new(gateway->loop, fd_list_take(&offer->fds, 0), NULL, on_worker_lost, revision);
    revision->silence = timer_new(gateway->loop, on_silence, revision);
    if (consulting_begin(screen, revision->worker, error) == 0)
        return revision;
    revision_release(revision);
    return NULL;
}

void revision_release(struct revision *revision)
{
    if (!revision || --revision->holders > 0)
        return;
    channel_free(revision->worker);
    timer_free(revision->silence);
    screen_release(revision->screen);
    document_free(&revision->authorities);
    document_free(&revision->confidential);
    document_free(&revision->collectors);
    document_free(&revision->console);
    document_free(&revision->inventory);
    free(revision->hash);
    free(revision);
}

void revision_activate(struct gateway *gateway, struct revision *revision)
{
    if (!gateway->policy_absence)
        gateway->policy_absence = timer_new(gateway->loop, stop_waiting_for_worker, gateway);
    timer_stop(gateway->policy_absence);
    revision_release(gateway->revision);
    gateway->revision = revision;
    fair_set_paused(&gateway->decisions, false);
}

static void on_reply(void *context, struct message *reply)
{
    struct question *question = context;
    struct revision *revision = question->revision;
    if (--revision->open_questions > 0)
        timer_start(revision->silence, SILENCE_LIMIT_MS);
    else
        timer_stop(revision->silence);
    fair_leave(&question->gateway->decisions, &question->turn);
    question->done(question->context, revision, reply);
    revision_release(revision);
    free(question);
}

static void send_question(struct question *question, struct revision *revision, struct span body)
{
    question->revision = revision;
    revision->holders++;
    revision->open_questions++;
    timer_ensure(revision->silence, SILENCE_LIMIT_MS);
    channel_call(revision->worker, question->name, body, NULL, on_reply, question);
}

static struct question *question_new(struct gateway *gateway, const char *name, revision_reply_fn *done,
                                     void *context)
{
    struct question *question = memory_new(sizeof *question);
    *question = (struct question){.gateway = gateway, .name = name, .done = done, .context = context};
    return question;
}

void revision_ask(struct revision *revision, const char *question, struct span body, revision_reply_fn *done,
                  void *context)
{
    send_question(question_new(revision->gateway, question, done, context), revision, body);
}

static void on_turn(void *context)
{
    struct question *question = context;
    send_question(question, question->gateway->revision, writer_finish(&question->body));
    writer_free(&question->body);
}

void revision_ask_in_turn(struct gateway *gateway, const char *agent, const char *name, struct writer *body,
                          revision_reply_fn *done, void *context)
{
    struct question *question = question_new(gateway, name, done, context);
    question->body = *body;
    *body = (struct writer){0};
    question->turn = (struct fair_ticket){.on_granted = on_turn, .context = question};
    fair_enter(&gateway->decisions, agent, &question->turn);
}

void revision_log_failure(const struct revision *revision, const char *action, const char *failure)
{
    AUTO_BUFFER screened = {0};
    AUTO_BUFFER shown = {0};
    AUTO_TALLY tally;
    struct error ignored;
    screen_tally_begin(&tally, revision->screen);
    if (screen_text(&tally, span_of(failure), &screened, &ignored) == 0)
        utf8_escape(&shown, buffer_span(&screened), false);
    log_line("policy error in action %s: %s", action, buffer_text(&shown));
}
