/* Requests and replies between two of Lunette's processes, driven by an event loop. */
#pragma once

#include "rpc/wire.h"

#include <event2/event.h>

struct channel;

/* One row of the fixed table of requests that a process serves. The table ends with a zeroed row. */
struct channel_request {
    const char *name;
    void (*handle)(void *owner, struct message *request);
};

/* `reply` has the kind MESSAGE_FAILURE, with the reason as its name, also when the channel was lost. */
typedef void channel_reply_fn(void *context, struct message *reply);

/* Called once when the other process is gone or breaks the protocol, before open requests are failed. */
typedef void channel_lost_fn(void *owner, const char *reason);

/* Takes `fd` over. `requests` may be NULL. */
struct channel *channel_new(struct event_base *loop, int fd, const struct channel_request *requests,
                            channel_lost_fn *lost, void *owner);
/* Fails the open requests. Safe inside the channel's own callbacks, and with NULL. */
void channel_free(struct channel *channel);
/* Frees a channel that is idle and returns its socket, to hand to another process. */
int channel_release(struct channel *channel);

/* `done` is never called before this returns. With no `done`, no reply is asked for. Takes `fds` over. */
void channel_call(struct channel *channel, const char *name, struct span body, struct fd_list *fds,
                  channel_reply_fn *done, void *context);
void channel_reply(struct channel *channel, int64_t id, struct span body, struct fd_list *fds);
void channel_fail(struct channel *channel, int64_t id, const char *reason);
