#include "gateway/workers/policy_checks.h"

#include "base/clock.h"
#include "base/memory.h"
#include "gateway/thread_pool.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <time.h>

#define ANSWER_TIMEOUT_MS 1500
/* Of questions that a paused worker has not read. */
#define MOST_UNSENT_BYTES (4 * MIB)

struct check {
    LIST_ENTRY(check) link;
    int64_t id;
    bool is_answered;
    struct message reply;
};

/* Threads share the socket. One of those that wait reads it for all. The lock covers every member. */
struct checks {
    pthread_mutex_t lock;
    pthread_cond_t has_news;
    struct wire wire;
    /* The socket of a new worker, until no thread waits on the old one; or -1. */
    int next_fd;
    int64_t last_id;
    LIST_HEAD(, check) open;
    bool has_reader;
    bool is_broken;
};

/* A reply that nobody waits for any more is dropped. */
static int deliver_replies(struct checks *checks, struct error *error)
{
    for (;;) {
        AUTO_MESSAGE reply = {0};
        int found = wire_next(&checks->wire, &reply, error);
        if (found <= 0)
            return found;
        struct check *check = LIST_FIRST(&checks->open);
        while (check && (check->id != reply.id || check->is_answered))
            check = LIST_NEXT(check, link);
        if (check) {
            check->is_answered = true;
            check->reply = reply;
            reply = (struct message){0};
        }
    }
}

static void read_for_all(struct checks *checks, int64_t timeout_ms)
{
    struct error ignored;
    struct pollfd socket = {checks->wire.fd, POLLIN | (checks->wire.output_size > 0 ? POLLOUT : 0)};
    checks->has_reader = true;
    pthread_mutex_unlock(&checks->lock);
    poll(&socket, 1, (int)timeout_ms);
    pthread_mutex_lock(&checks->lock);
    checks->has_reader = false;
    checks->is_broken |= wire_flush(&checks->wire, &ignored) < 0 || wire_fill(&checks->wire, &ignored) < 0 ||
                         deliver_replies(checks, &ignored) < 0;
    pthread_cond_broadcast(&checks->has_news);
}

static void await_reply(struct checks *checks, const struct check *check)
{
    int64_t deadline_ms = clock_steady_ms() + ANSWER_TIMEOUT_MS;
    struct timespec deadline = {deadline_ms / SECOND_MS, deadline_ms % SECOND_MS * 1000000};
    for (int64_t left_ms;
         !check->is_answered && !checks->is_broken && (left_ms = deadline_ms - clock_steady_ms()) > 0;) {
        if (checks->has_reader)
            pthread_cond_timedwait(&checks->has_news, &checks->lock, &deadline);
        else
            read_for_all(checks, left_ms);
    }
}

static void change_socket(struct checks *checks)
{
    if (checks->next_fd < 0 || checks->has_reader)
        return;
    wire_close(&checks->wire);
    wire_open(&checks->wire, fd_take(&checks->next_fd));
    checks->is_broken = false;
}

static int ask(void *context, struct span question, struct document *answer, struct error *error)
{
    struct checks *checks = context;
    struct check check = {0};
    if (!thread_pool_is_current_thread())
        return error_set(error, "the event loop does not wait for the policy");

    pthread_mutex_lock(&checks->lock);
    change_socket(checks);
    if (!checks->is_broken && checks->wire.output_size < MOST_UNSENT_BYTES)
        wire_queue(&checks->wire, MESSAGE_REQUEST, check.id = ++checks->last_id, "match", question, NULL);
    checks->is_broken |= wire_flush(&checks->wire, error) < 0;
    if (check.id) {
        LIST_INSERT_HEAD(&checks->open, &check, link);
        await_reply(checks, &check);
        LIST_REMOVE(&check, link);
    }
    pthread_mutex_unlock(&checks->lock);

    AUTO_MESSAGE reply = check.reply;
    if (!check.is_answered || reply.kind != MESSAGE_REPLY)
        return error_set(error, "%s", check.is_answered ? reply.name : "the policy worker does not answer");
    document_copy(answer, reply.body);
    return 0;
}

static void disconnect(void *context)
{
    struct checks *checks = context;
    wire_close(&checks->wire);
    fd_close(&checks->next_fd);
    pthread_cond_destroy(&checks->has_news);
    free(checks);
}

struct checks *policy_checks_new(struct screen *screen)
{
    pthread_condattr_t on_steady_clock;
    struct checks *checks = memory_new(sizeof *checks);
    pthread_mutex_init(&checks->lock, NULL);
    pthread_condattr_init(&on_steady_clock);
    pthread_condattr_setclock(&on_steady_clock, CLOCK_MONOTONIC);
    pthread_cond_init(&checks->has_news, &on_steady_clock);
    wire_open(&checks->wire, -1);
    checks->next_fd = -1;
    screen_set_evaluator(screen, (struct screen_evaluator){ask, disconnect, checks});
    return checks;
}

int policy_checks_connect(struct checks *checks, struct channel *worker, struct error *error)
{
    AUTO_FD_LIST theirs = {0};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "make a socket for the redact rules' functions");
    fd_list_add(&theirs, ends[1]);
    channel_call(worker, "serve_matches", span_of(""), &theirs, NULL, NULL);
    pthread_mutex_lock(&checks->lock);
    fd_close(&checks->next_fd);
    checks->next_fd = ends[0];
    pthread_mutex_unlock(&checks->lock);
    return 0;
}
