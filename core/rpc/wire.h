/* Messages between Lunette's own processes, over a Unix stream socket, with descriptors attached.
 * A frame is two native 32-bit numbers (size, descriptor count) and a msgpack array [kind, id, name, body].
 */
#pragma once

#include "rpc/writer.h"

#include <sys/queue.h>

#define WIRE_MAX_FDS 80

struct fd_list {
    size_t count;
    int fds[WIRE_MAX_FDS];
};

void fd_list_add(struct fd_list *list, int fd);
/* Hands one descriptor over, or returns -1 if there is none at `index`. */
int fd_list_take(struct fd_list *list, size_t index);
void fd_list_close(struct fd_list *list);

#define AUTO_FD_LIST AUTO(fd_list_close) struct fd_list

enum message_kind { MESSAGE_REQUEST, MESSAGE_REPLY, MESSAGE_FAILURE };

struct message {
    enum message_kind kind;
    /* Pairs a reply with its request. A request with id 0 wants none. */
    int64_t id;
    /* A request's name, or a failure's reason. */
    const char *name;
    const value_t *body;
    struct fd_list fds;
    struct document document;
};

/* Moves the body out, without a copy. The message's name and body last as long as that document. */
void message_take_body(struct message *message, struct document *body);
void message_free(struct message *message);

#define AUTO_MESSAGE AUTO(message_free) struct message

struct wire {
    int fd;
    struct buffer input;
    size_t input_used;
    struct buffer input_fds;
    TAILQ_HEAD(, frame) output;
    size_t output_size;
};

/* Takes `fd` over. The wire must not be moved afterwards. */
void wire_open(struct wire *wire, int fd);
void wire_close(struct wire *wire);

/* Queues a message and takes over `fds`, which may be NULL. */
void wire_queue(struct wire *wire, enum message_kind kind, int64_t id, const char *name, struct span body,
                struct fd_list *fds);
/* Sends what the socket takes now. */
int wire_flush(struct wire *wire, struct error *error);
/* Reads what has arrived. The end of the stream is an error. */
int wire_fill(struct wire *wire, struct error *error);
/* Returns 1 with the next message already read, or 0 if there is none. */
int wire_next(struct wire *wire, struct message *message, struct error *error);

/* The waiting forms, for a process that does one thing at a time. A negative timeout is none. */
int wire_drain(struct wire *wire, struct error *error);
int wire_send(struct wire *wire, const char *name, struct span body, struct fd_list *fds,
              struct error *error);
int wire_receive(struct wire *wire, struct message *message, int timeout_ms, struct error *error);
