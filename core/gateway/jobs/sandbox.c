#include "gateway/jobs/sandbox.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "gateway/jobs/mcp_stdio.h"
#include "rpc/loop.h"

#include <fcntl.h>
#include <sys/stat.h>

#define READ_SIZE (16 * KIB)
#define PING_INTERVAL_MS (5 * SECOND_MS)
#define PING_PATIENCE_MS (30 * SECOND_MS)

struct pipe_reader {
    struct execution *execution;
    enum stream stream;
    int fd;
    struct event *readable;
    struct screen_stream *screen;
    /* Screened, and not yet streamed: the start of a character that the next read completes. */
    struct buffer unsent;
    size_t streamed;
};

struct execution {
    LIST_ENTRY(execution) orphan_link;
    struct action *action;
    struct pipe_reader readers[STREAM_COUNT];
    /* For an MCP server, whose stdout goes there. */
    struct conversation *conversation;
    struct timer *deadline;
    void (*done)(struct action *action);
};

/* A stream carries as much as the output limit. The result then holds the tail. */
static void stream_out(struct pipe_reader *reader, struct span screened, bool is_last)
{
    struct action *action = reader->execution->action;
    AUTO_BUFFER labels = {0};
    screen_tally_labels(&action->tally, &labels);
    /* The policy has yet to see it, or the session to get its label. */
    if (action->shaper || labels.size > 0)
        return;
    struct span allowed = span_slice(screened, 0, action->output[reader->stream].limit - reader->streamed);
    reader->streamed += allowed.size;
    buffer_add(&reader->unsent, allowed);
    struct span ready = buffer_span(&reader->unsent);
    ready.size = is_last ? ready.size : utf8_whole_prefix(ready);
    if (ready.size > 0)
        action_stream(action, reader->stream, ready);
    buffer_consume(&reader->unsent, ready.size);
}

static void take_output(struct pipe_reader *reader, struct span bytes, enum screen_urgency urgency)
{
    struct action *action = reader->execution->action;
    AUTO_BUFFER screened = {0};
    struct error error;
    if (reader->execution->conversation && reader->stream == STREAM_STDOUT) {
        conversation_hear(reader->execution->conversation, bytes);
        return;
    }
    if (action->output_blocked)
        return;
    if (screen_stream_feed(reader->screen, bytes, urgency, &screened, &error) < 0) {
        log_line("action %s: %s", action->id, error.text);
        action->output_blocked = true;
        execution_cancel(action);
        return;
    }
    excerpt_add(&action->output[reader->stream], buffer_span(&screened));
    stream_out(reader, buffer_span(&screened), urgency == SCREEN_LAST);
}

/* Returns whether there may be more to read at once. */
static bool read_output(struct pipe_reader *reader)
{
    char bytes[READ_SIZE];
    ssize_t count = read(reader->fd, bytes, sizeof bytes);
    if (count == 0 || (count < 0 && errno != EAGAIN))
        event_del(reader->readable);
    if (count <= 0)
        return false;
    bool watched =
        field_true(&reader->execution->action->request.root, "stream") && (size_t)count < sizeof bytes;
    take_output(reader, (struct span){bytes, (size_t)count}, watched ? SCREEN_PROMPT : SCREEN_MORE);
    return true;
}

static void on_readable(evutil_socket_t fd, short events, void *reader)
{
    (void)fd;
    (void)events;
    read_output(reader);
}

static int open_reader(struct execution *execution, enum stream stream, int *write_end)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    struct pipe_reader *reader = &execution->readers[stream];
    *reader = (struct pipe_reader){.execution = execution, .stream = stream, .fd = ends[0]};
    reader->screen = screen_stream_new(&execution->action->tally);
    reader->readable =
        loop_event(execution->action->gateway->loop, reader->fd, EV_READ | EV_PERSIST, on_readable, reader);
    event_add(reader->readable, NULL);
    *write_end = ends[1];
    /* The job is another user, and programs open /dev/stdout by name. */
    return fchmod(ends[1], 0666) < 0 ? -1 : fcntl(reader->fd, F_SETFL, O_NONBLOCK);
}

/* Every writer is dead, so what the pipe holds now is all that there will be. */
static void close_reader(struct pipe_reader *reader)
{
    if (!reader->execution)
        return;
    while (read_output(reader))
        continue;
    take_output(reader, span_of(""), SCREEN_LAST);
    event_free(reader->readable);
    fd_close(&reader->fd);
    screen_stream_free(reader->screen);
    buffer_free(&reader->unsent);
}

static void complete(struct execution *execution)
{
    for (size_t i = 0; i < STREAM_COUNT; i++)
        close_reader(&execution->readers[i]);
    conversation_end(execution->conversation);
    timer_free(execution->deadline);
    execution->done(execution->action);
    free(execution);
}

static void complete_without_report(struct execution *execution, enum run_ending ending, const char *reason)
{
    run_report_end(&execution->action->run, ending, reason);
    complete(execution);
}

static void on_report(void *context, struct message *reply)
{
    struct execution *execution = context;
    if (reply->kind == MESSAGE_FAILURE) {
        LIST_INSERT_HEAD(&execution->action->gateway->orphans, execution, orphan_link);
        return;
    }
    run_report_decode(&execution->action->run, reply);
    complete(execution);
}

static void on_pong(void *context, struct message *reply)
{
    (void)reply;
    struct gateway *gateway = context;
    gateway->launcher_pinged_ms = 0;
}

/* The launcher ends a slow job by itself, so it is replaced only if it does not answer at all. */
static void check_launcher(void *context)
{
    struct execution *execution = context;
    struct gateway *gateway = execution->action->gateway;
    timer_start(execution->deadline, PING_INTERVAL_MS);
    if (!gateway->launcher_pinged_ms) {
        gateway->launcher_pinged_ms = clock_steady_ms();
        channel_call(gateway->launcher, "ping", span_of(""), NULL, on_pong, gateway);
    } else if (clock_steady_ms() - gateway->launcher_pinged_ms > PING_PATIENCE_MS) {
        channel_call(gateway->monitor, "launcher_stuck", span_of(""), NULL, NULL, NULL);
    }
}

static void on_unstarted(void *context)
{
    struct execution *execution = context;
    const char *problem = field_text(&execution->action->gateway->walls.root, "problem");
    complete_without_report(execution, RUN_SANDBOX_ERROR,
                            problem ? problem : "the daemon has no descriptors left");
}

void execution_start(struct action *action, void (*done)(struct action *action))
{
    struct gateway *gateway = action->gateway;
    struct execution *execution = memory_new(sizeof *execution);
    *execution = (struct execution){.action = action, .done = done};
    const value_t *limits = field(field(action->decision, "job"), "limits");
    AUTO_RUN_REQUEST request = {RUN_REQUEST_EMPTY, .envelope = buffer_span(&action->envelope.bytes),
                                .network = &action->supplies.root, .console = &action->console.root,
                                .timeout_ms = action_time_limit_ms(action) + RUN_GRACE_MS};
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        action->output[stream].limit = (size_t)field_int(limits, "output", 0);
    bool ready = gateway->launcher && open_reader(execution, STREAM_STDOUT, &request.stdout_fd) == 0 &&
                 open_reader(execution, STREAM_STDERR, &request.stderr_fd) == 0;
    if (ready && action_is_kind(action, "mcp"))
        ready = (execution->conversation = conversation_begin(action, &request.stdin_fd)) != NULL;
    execution->deadline = timer_new(gateway->loop, ready ? check_launcher : on_unstarted, execution);
    timer_start(execution->deadline, ready ? PING_INTERVAL_MS : 0);
    if (!ready)
        return;
    request.egress_fd = fd_take(&action->link_socket);
    request.change_fd = fd_take(&action->change_fd);
    AUTO_WRITER sealed = {0};
    AUTO_FD_LIST fds = {0};
    run_request_seal(&request, &gateway->envelope_key, &sealed, &fds);
    channel_call(gateway->launcher, "run", writer_finish(&sealed), &fds, on_report, execution);
}

void execution_cancel(struct action *action)
{
    AUTO_WRITER id = {0};
    write_text(&id, action->id);
    if (action->gateway->launcher)
        channel_call(action->gateway->launcher, "cancel", writer_finish(&id), NULL, NULL, NULL);
}

static void on_launcher_lost(void *owner, const char *reason)
{
    (void)reason;
    struct gateway *gateway = owner;
    fair_set_paused(&gateway->jobs, true);
}

void execution_use_launcher(struct gateway *gateway, struct message *offer)
{
    fair_set_paused(&gateway->jobs, true);
    channel_free(gateway->launcher);
    gateway->launcher = NULL;
    document_free(&gateway->walls);
    document_copy(&gateway->walls, field(offer->body, "walls"));
    gateway->envelope_key.sequence = 0;
    if (offer->fds.count > 0 && digest_from(&gateway->envelope_key.secret, field_bytes(offer->body, "key")))
        gateway->launcher =
            channel_new(gateway->loop, fd_list_take(&offer->fds, 0), NULL, on_launcher_lost, gateway);
    for (struct execution *orphan = LIST_FIRST(&gateway->orphans), *next; orphan; orphan = next) {
        next = LIST_NEXT(orphan, orphan_link);
        complete_without_report(orphan, RUN_INTERRUPTED, NULL);
    }
    LIST_INIT(&gateway->orphans);
    fair_set_paused(&gateway->jobs, gateway->stopping);
}
