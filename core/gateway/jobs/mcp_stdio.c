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
    struct upstream_client *client;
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
    struct upstream_client *client = stdio->client;
    while (output.size > 0 && client->step != UPSTREAM_OVER) {
        buffer_add(&stdio->line, reader_line(&output));
        if (stdio->line.size > upstream_longest_message(client))
            upstream_fail(client, "upstream_error", "The server's answer is too long; ask for less at once.");
        if (!reader_skip(&output, "\n"))
            continue;
        upstream_receive(client, span_trim(buffer_span(&stdio->line)));
        stdio->line.size = 0;
    }
}

static void speak(void *context)
{
    struct mcp_stdio *stdio = context;
    struct upstream_client *client = stdio->client;
    if (client->step == UPSTREAM_OVER) {
        close_stdin(stdio);
        timer_ensure(stdio->grace,
                     field_is(stdio->action->verdict.job, "mode", "change") ? CHANGE_GRACE_MS : GRACE_MS);
    }
    if (stdio->fd >= 0)
        buffer_add(&stdio->unsent, buffer_span(&client->unsent));
    buffer_consume(&client->unsent, client->unsent.size);
    flush(stdio);
    client->backlog = stdio->unsent.size - stdio->sent;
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
    *stdio = (struct mcp_stdio){action, upstream_new(action->verdict.job), .fd = ends[1],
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
    return stdio->client->outcome.bytes.size;
}

void mcp_stdio_report(struct mcp_stdio *stdio, struct document *report)
{
    AUTO_WRITER written = {0};
    write_map(&written);
    upstream_put_report(stdio->client, &written);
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
    upstream_free(stdio->client);
    free(stdio);
}
