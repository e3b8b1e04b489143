/* Noticing that a client has gone from a connection which is not being read. libevent cannot tell that from a
 * client that has only stopped sending, and the second still gets its replies. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

struct hangups;

/* Without `is_gone`, the client has stopped sending. Each of the two is told at most once for a socket. */
typedef void hangup_fn(void *context, bool is_gone);

/* Call it before the process is confined. Returns NULL with errno set. */
struct hangups *hangups_new(struct event_base *loop, hangup_fn *notify);
/* Returns whether the socket is now watched. It must then be forgotten before it is closed. */
bool hangups_watch(struct hangups *hangups, int fd, void *context);
void hangups_forget(struct hangups *hangups, int fd);
