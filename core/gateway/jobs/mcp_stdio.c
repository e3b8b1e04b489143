#include "gateway/jobs/mcp_stdio.h"

#include "base/memory.h"
#include "base/reader.h"
#include "gateway/jobs/sandbox.h"
#include "rpc/loop.h"
#include "upstream/dialogue.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* How long a server has to exit once its input has ended. One that makes a change must. */
#define GRACE_MS 200
#define CHANGE_GRACE_MS 5000

struct conversation {
    struct action *action;
    struct dialogue *dialogue;
    int fd;
    struct event *writable;
    struct timer *grace;
    struct buffer line;
};

static void hang_up(struct conversation *conversation)
{
    if (conversation->fd >= 0)
        event_free(conversation->writable);
    fd_close(&conversation->fd);
}

static void speak(struct conversation *conversation)
{
    struct buffer *unsent = &conversation->dialogue->unsent;
    if (conversation->dialogue->step == DIALOGUE_OVER) {
        hang_up(conversation);
        timer_ensure(conversation->grace, field_is(action_job(conversation->action), "mode", "change")
                                              ? CHANGE_GRACE_MS
                                              : GRACE_MS);
    }
    if (conversation->fd < 0 || unsent->size == 0)
        return;
    ssize_t count = write(conversation->fd, unsent->data, unsent->size);
    if (count < 0 && errno != EAGAIN) {
        hang_up(conversation);
        return;
    }
    buffer_consume(unsent, count > 0 ? (size_t)count : 0);
    if (unsent->size > 0)
        event_add(conversation->writable, NULL);
}

static void on_writable(evutil_socket_t fd, short events, void *conversation)
{
    (void)fd;
    (void)events;
    speak(conversation);
}

static void on_lingering(void *action)
{
    execution_cancel(action);
}

struct conversation *conversation_begin(struct action *action, int *input)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    /* As for its output: the job is another user, and programs open /dev/stdin by name. */
    (void)fchmod(ends[0], 0444);
    (void)fcntl(ends[1], F_SETFL, O_NONBLOCK);
    *input = ends[0];
    struct conversation *conversation = memory_new(sizeof *conversation);
    *conversation =
        (struct conversation){action, dialogue_new(action_job(action)), ends[1],
                              loop_event(action->gateway->loop, ends[1], EV_WRITE, on_writable, conversation),
                              timer_new(action->gateway->loop, on_lingering, action)};
    speak(conversation);
    return conversation;
}

void conversation_hear(struct conversation *conversation, struct span output)
{
    struct dialogue *dialogue = conversation->dialogue;
    while (output.size > 0 && dialogue->step != DIALOGUE_OVER) {
        buffer_add(&conversation->line, reader_line(&output));
        if (conversation->line.size > dialogue_longest_message(dialogue))
            dialogue_fail(dialogue, "upstream_error",
                          "The server's answer is too long; ask for less at once.");
        if (!reader_skip(&output, "\n"))
            continue;
        dialogue_hear(dialogue, span_trim(buffer_span(&conversation->line)));
        conversation->line.size = 0;
    }
    speak(conversation);
}

void conversation_end(struct conversation *conversation)
{
    AUTO_WRITER report = {0};
    if (!conversation)
        return;
    write_map(&report);
    dialogue_put_report(conversation->dialogue, &report);
    writer_decode(&report, &conversation->action->upstream);
    hang_up(conversation);
    timer_free(conversation->grace);
    buffer_free(&conversation->line);
    dialogue_free(conversation->dialogue);
    free(conversation);
}
