/* What a guest's init and the host say to each other. A frame is a kind in one byte, a size in three, and as
 * many bytes. The host takes all that a guest sends as the job's own words. */
#pragma once

#include "base/buffer.h"

/* A prepared guest holds a copy of the init, so raise this whenever either side's part changes. */
#define GUEST_PROTOCOL "1"
#define GUEST_FRAME_SIZE ((size_t)32 * 1024)

enum guest_frame_kind {
    /* From the host: the job, as msgpack in parts, and then stdin. An empty frame ends each. */
    GUEST_JOB = 'J',
    GUEST_STDIN = '0',
    /* From the guest: its protocol, once it has booted; output; and one of the last three. */
    GUEST_READY = 'R',
    GUEST_STDOUT = '1',
    GUEST_STDERR = '2',
    GUEST_EXITED = 'X',
    GUEST_OUT_OF_MEMORY = 'M',
    GUEST_FAILED = 'F',
};

struct guest_frame {
    size_t kind;
    struct span data;
};

struct guest_link {
    int fd;
    struct buffer input;
    size_t used;
};

/* Returns 1 and removes a frame from `input`, or 0 if more is needed. */
int guest_frame_take(struct span *input, struct guest_frame *frame, struct error *error);
/* For a frame that should be a guest's last. Returns the exit code, or GUEST_LACKED_MEMORY. */
int guest_frame_ending(const struct guest_frame *frame, struct error *error);

/* In the place of an exit code. */
enum { GUEST_LACKED_MEMORY = 256, GUEST_WAS_LOST };

/* These wait. A frame lasts until the next is read, and the end of the stream is an error. */
int guest_link_read(struct guest_link *link, struct guest_frame *frame, struct error *error);
/* In as many frames as it takes, and at least one. */
int guest_link_write(int fd, enum guest_frame_kind kind, struct span data);
