#include "rpc/channel.h"

#include "base/memory.h"
#include "rpc/loop.h"

struct open_request {
    TAILQ_ENTRY(open_request) link;
    int64_t id;
    channel_reply_fn *done;
    void *context;
};

struct channel {
    struct wire wire;
    struct event *readable;
    struct event *writable;
    const struct channel_request *requests;
    channel_lost_fn *lost;
    void *owner;
    TAILQ_HEAD(, open_request) open;
    int64_t last_id;
    bool in_callback;
    bool freed;
    bool broken;
};

static void complete(struct channel *channel, struct open_request *request, struct message *reply)
{
    struct open_request finished = *request;
    TAILQ_REMOVE(&channel->open, request, link);
    free(request);
    finished.done(finished.context, reply);
}

static void fail_open_requests(struct channel *channel, const char *reason)
{
    struct message failure = {.kind = MESSAGE_FAILURE, .name = reason};
    for (struct open_request *request; (request = TAILQ_FIRST(&channel->open));)
        complete(channel, request, &failure);
}

static void destroy(struct channel *channel)
{
    channel->in_callback = true;
    fail_open_requests(channel, "the channel was closed");
    event_free(channel->readable);
    event_free(channel->writable);
    wire_close(&channel->wire);
    free(channel);
}

void channel_free(struct channel *channel)
{
    if (!channel || channel->freed)
        return;
    channel->freed = true;
    if (!channel->in_callback)
        destroy(channel);
}

int channel_release(struct channel *channel)
{
    event_del(channel->readable);
    event_del(channel->writable);
    int fd = fd_take(&channel->wire.fd);
    channel_free(channel);
    return fd;
}

static int dispatch(struct channel *channel, struct message *message, struct error *error)
{
    if (message->kind == MESSAGE_REQUEST) {
        for (const struct channel_request *row = channel->requests; row && row->name; row++) {
            if (strcmp(row->name, message->name) == 0) {
                row->handle(channel->owner, message);
                return 0;
            }
        }
        return error_set(error, "the other process sent an unknown request");
    }
    struct open_request *request;
    TAILQ_FOREACH (request, &channel->open, link) {
        if (request->id == message->id) {
            complete(channel, request, message);
            return 0;
        }
    }
    return error_set(error, "the other process answered a request that was not made");
}

static int read_messages(struct channel *channel, struct error *error)
{
    if (wire_fill(&channel->wire, error) < 0)
        return -1;
    while (!channel->freed) {
        AUTO_MESSAGE message = {0};
        int found = wire_next(&channel->wire, &message, error);
        if (found <= 0)
            return found;
        if (dispatch(channel, &message, error) < 0)
            return -1;
    }
    return 0;
}

static int write_messages(struct channel *channel, struct error *error)
{
    if (wire_flush(&channel->wire, error) < 0)
        return -1;
    if (!TAILQ_EMPTY(&channel->wire.output))
        event_add(channel->writable, NULL);
    return 0;
}

static void on_ready(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    struct channel *channel = context;
    struct error error = {"the other process has ended"};
    channel->in_callback = true;
    if (!channel->broken && (events & EV_READ ? read_messages : write_messages)(channel, &error) < 0) {
        channel->broken = true;
        event_del(channel->readable);
        event_del(channel->writable);
        /* The other process may be alive and unaware. This ends it, and the monitor starts another. */
        fd_close(&channel->wire.fd);
        if (!channel->freed && channel->lost)
            channel->lost(channel->owner, error.text);
    }
    if (channel->broken)
        fail_open_requests(channel, error.text);
    channel->in_callback = false;
    if (channel->freed)
        destroy(channel);
}

struct channel *channel_new(struct event_base *loop, int fd, const struct channel_request *requests,
                            channel_lost_fn *lost, void *owner)
{
    struct channel *channel = memory_new(sizeof *channel);
    wire_open(&channel->wire, fd);
    TAILQ_INIT(&channel->open);
    channel->requests = requests;
    channel->lost = lost;
    channel->owner = owner;
    channel->readable = loop_event(loop, fd, EV_READ | EV_PERSIST, on_ready, channel);
    channel->writable = loop_event(loop, fd, EV_WRITE, on_ready, channel);
    event_add(channel->readable, NULL);
    return channel;
}

/* Writes at once, which saves a turn of the loop. A failure is left for the loop to report. */
static void post(struct channel *channel, enum message_kind kind, int64_t id, const char *name,
                 struct span body, struct fd_list *fds)
{
    struct error error;
    wire_queue(&channel->wire, kind, id, name, body, fds);
    if (channel->broken || write_messages(channel, &error) < 0)
        event_active(channel->writable, EV_WRITE, 0);
}

void channel_call(struct channel *channel, const char *name, struct span body, struct fd_list *fds,
                  channel_reply_fn *done, void *context)
{
    int64_t id = done ? ++channel->last_id : 0;
    if (done) {
        struct open_request *request = memory_new(sizeof *request);
        *request = (struct open_request){.id = id, .done = done, .context = context};
        TAILQ_INSERT_TAIL(&channel->open, request, link);
    }
    post(channel, MESSAGE_REQUEST, id, name, body, fds);
}

void channel_reply(struct channel *channel, int64_t id, struct span body, struct fd_list *fds)
{
    post(channel, MESSAGE_REPLY, id, "", body, fds);
}

void channel_fail(struct channel *channel, int64_t id, const char *reason)
{
    post(channel, MESSAGE_FAILURE, id, reason, span_of(""), NULL);
}
