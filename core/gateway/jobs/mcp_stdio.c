#include "gateway/jobs/mcp_stdio.h"

#include "base/memory.h"
#include "base/reader.h"
#include "gateway/workers/launcher.h"
#include "rpc/loop.h"
#include "upstream/client.h"

#include <fcntl.h>
#include <sys/stat.h>

/* How long a server has to exit once its input has ended. One that makes a change must. */
#define GRACE_MS 200
#define CHANGE_GRACE_MS 5000

struct mcp_stdio {
    struct action *action;
    /* The pool's thread has these while it consumes output. */
    struct dialogue *dialogue;
    struct buffer line;

    /* The loop has these. */
    int fd;
    struct buffer unsent;
    size_t sent;
    struct event *writable;
    struct timer *grace;
};

static void close_stdin(struct mcp_stdio *stdio)
{
    if (stdio->fd >= 0)
        event_free(stdio->writable);
    fd_close(&stdio->fd);
}

static void flush(struct mcp_stdio *stdio)
{
    if (stdio->fd < 0 || stdio->unsent.size == 0)
        return;
    ssize_t count = write(stdio->fd, stdio->unsent.data + stdio->sent, stdio->unsent.size - stdio->sent);
    if (count < 0 && errno != EAGAIN) {
        close_stdin(stdio);
        return;
    }
    stdio->sent += count > 0 ? (size_t)count : 0;
    if (stdio->sent < stdio->unsent.size) {
        event_add(stdio->writable, NULL);
        return;
    }
    buffer_consume(&stdio->unsent, stdio->sent);
    stdio->sent = 0;
}

static void on_writable(evutil_socket_t fd, short events, void *stdio)
{
    (void)fd;
    (void)events;
    flush(stdio);
}

static void on_lingering(void *context)
{
    const struct action *action = context;
    launcher_cancel(action->gateway, action->id);
}

static void consume(void *context, struct span output)
{
    struct mcp_stdio *stdio = context;
    struct dialogue *dialogue = stdio->dialogue;
    while (output.size > 0 && dialogue->step != DIALOGUE_OVER) {
        buffer_add(&stdio->line, reader_line(&output));
        if (stdio->line.size > dialogue_longest_message(dialogue))
            dialogue_fail(dialogue, "upstream_error",
                          "The server's answer is too long; ask for less at once.");
        if (!reader_skip(&output, "\n"))
            continue;
        dialogue_hear(dialogue, span_trim(buffer_span(&stdio->line)));
        stdio->line.size = 0;
    }
}

static void speak(void *context)
{
    struct mcp_stdio *stdio = context;
    struct dialogue *dialogue = stdio->dialogue;
    if (dialogue->step == DIALOGUE_OVER) {
        close_stdin(stdio);
        timer_ensure(stdio->grace,
                     field_is(stdio->action->verdict.job, "mode", "change") ? CHANGE_GRACE_MS : GRACE_MS);
    }
    if (stdio->fd >= 0)
        buffer_add(&stdio->unsent, buffer_span(&dialogue->unsent));
    buffer_consume(&dialogue->unsent, dialogue->unsent.size);
    flush(stdio);
    dialogue->backlog = stdio->unsent.size - stdio->sent;
}

struct mcp_stdio *mcp_stdio_new(struct action *action, int *stdin_fd, struct stdout_consumer *consumer)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    /* As for its output: the job is another user, and programs open /dev/stdin by name. */
    (void)fchmod(ends[0], 0444);
    (void)fcntl(ends[1], F_SETFL, O_NONBLOCK);
    *stdin_fd = ends[0];

    struct event_base *loop = action->gateway->loop;
    struct mcp_stdio *stdio = memory_new(sizeof *stdio);
    *stdio = (struct mcp_stdio){action, dialogue_new(action->verdict.job), .fd = ends[1],
                                .writable = loop_event(loop, ends[1], EV_WRITE, on_writable, stdio),
                                .grace = timer_new(loop, on_lingering, action)};
    *consumer = (struct stdout_consumer){consume, speak, stdio};
    speak(stdio);
    return stdio;
}

void mcp_stdio_close(struct mcp_stdio *stdio)
{
    close_stdin(stdio);
    timer_stop(stdio->grace);
}

size_t mcp_stdio_answer_size(const struct mcp_stdio *stdio)
{
    return stdio->dialogue->outcome.bytes.size;
}

void mcp_stdio_report(struct mcp_stdio *stdio, struct document *report)
{
    AUTO_WRITER written = {0};
    write_map(&written);
    dialogue_put_report(stdio->dialogue, &written);
    writer_decode(&written, report);
}

void mcp_stdio_free(struct mcp_stdio *stdio)
{
    if (!stdio)
        return;
    close_stdin(stdio);
    timer_free(stdio->grace);
    buffer_free(&stdio->line);
    buffer_free(&stdio->unsent);
    dialogue_free(stdio->dialogue);
    free(stdio);
}
