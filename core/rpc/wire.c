#include "rpc/wire.h"

#include "base/clock.h"
#include "base/memory.h"

#include <poll.h>
#include <sys/socket.h>

#define MAX_FRAME_SIZE (64 * MIB)
#define MAX_QUEUED_SIZE (512 * MIB)
#define READ_SIZE (64 * KIB)
#define DRAIN_TIMEOUT_MS 30000

struct frame_header {
    uint32_t size;
    uint32_t fd_count;
};

struct frame {
    TAILQ_ENTRY(frame) link;
    struct buffer bytes;
    size_t sent;
    struct fd_list fds;
};

union fd_control {
    struct cmsghdr header;
    char space[CMSG_SPACE(WIRE_MAX_FDS * sizeof(int))];
};

void fd_list_add(struct fd_list *list, int fd)
{
    if (list->count == WIRE_MAX_FDS)
        abort(); /* Every sender's own limit is lower. */
    list->fds[list->count++] = fd;
}

int fd_list_take(struct fd_list *list, size_t index)
{
    return index < list->count ? fd_take(&list->fds[index]) : -1;
}

void fd_list_close(struct fd_list *list)
{
    while (list->count > 0)
        fd_close(&list->fds[--list->count]);
}

void message_take_body(struct message *message, struct document *body)
{
    *body = (struct document){message->document.zone, *message->body};
    message->document = (struct document){0};
}

void message_free(struct message *message)
{
    fd_list_close(&message->fds);
    document_free(&message->document);
    message->body = NULL;
    message->name = "";
}

void wire_open(struct wire *wire, int fd)
{
    *wire = (struct wire){.fd = fd};
    TAILQ_INIT(&wire->output);
}

static void drop_frame(struct wire *wire, struct frame *frame)
{
    TAILQ_REMOVE(&wire->output, frame, link);
    wire->output_size -= frame->bytes.size;
    fd_list_close(&frame->fds);
    buffer_free(&frame->bytes);
    free(frame);
}

static void take_input_fds(struct wire *wire, size_t count, struct fd_list *list)
{
    list->count = count;
    if (count > 0)
        memcpy(list->fds, wire->input_fds.data, count * sizeof(int));
    buffer_consume(&wire->input_fds, count * sizeof(int));
}

void wire_close(struct wire *wire)
{
    for (struct frame *frame = TAILQ_FIRST(&wire->output), *next; frame; frame = next) {
        next = TAILQ_NEXT(frame, link);
        drop_frame(wire, frame);
    }
    while (wire->input_fds.size > 0) {
        AUTO_FD_LIST unclaimed = {0};
        take_input_fds(wire, 1, &unclaimed);
    }
    buffer_free(&wire->input);
    buffer_free(&wire->input_fds);
    wire->input_used = 0;
    fd_close(&wire->fd);
}

void wire_queue(struct wire *wire, enum message_kind kind, int64_t id, const char *name, struct span body,
                struct fd_list *fds)
{
    struct frame *frame = memory_new(sizeof *frame);
    if (fds) {
        frame->fds = *fds;
        fds->count = 0;
    }
    struct frame_header header = {.fd_count = (uint32_t)frame->fds.count};
    struct writer writer = {0};
    buffer_append(&writer.bytes, &header, sizeof header);
    write_array(&writer);
    write_int(&writer, kind);
    write_int(&writer, id);
    write_text(&writer, name);
    write_encoded(&writer, body);
    header.size = (uint32_t)(writer_finish(&writer).size - sizeof header);
    memcpy(writer.bytes.data, &header, sizeof header);
    frame->bytes = writer.bytes;
    wire->output_size += frame->bytes.size;
    TAILQ_INSERT_TAIL(&wire->output, frame, link);
}

static ssize_t send_part(int fd, struct frame *frame)
{
    struct iovec data = {frame->bytes.data + frame->sent, frame->bytes.size - frame->sent};
    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
    union fd_control control = {0};
    size_t fd_bytes = frame->fds.count * sizeof(int);
    if (fd_bytes > 0) {
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(fd_bytes);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(fd_bytes);
        memcpy(CMSG_DATA(&control.header), frame->fds.fds, fd_bytes);
    }
    return sendmsg(fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

int wire_flush(struct wire *wire, struct error *error)
{
    for (struct frame *frame = TAILQ_FIRST(&wire->output); frame;) {
        ssize_t count = send_part(wire->fd, frame);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            return wire->output_size > MAX_QUEUED_SIZE ? error_set(error, "the other process reads nothing")
                                                       : 0;
        if (count < 0)
            return error_errno(error, "send");
        fd_list_close(&frame->fds);
        frame->sent += (size_t)count;
        if (frame->sent == frame->bytes.size) {
            struct frame *next = TAILQ_NEXT(frame, link);
            drop_frame(wire, frame);
            frame = next;
        }
    }
    return 0;
}

static int receive_part(struct wire *wire, int flags, struct error *error)
{
    buffer_consume(&wire->input, wire->input_used);
    wire->input_used = 0;
    struct iovec data = {buffer_reserve(&wire->input, READ_SIZE), READ_SIZE};
    union fd_control control;
    struct msghdr header = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    ssize_t count = recvmsg(wire->fd, &header, flags | MSG_CMSG_CLOEXEC);
    if (count < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : error_errno(error, "receive");
    if (count == 0)
        return error_set(error, "the other process has ended");
    wire->input.size += (size_t)count;
    struct cmsghdr *attached = CMSG_FIRSTHDR(&header);
    if (attached && attached->cmsg_level == SOL_SOCKET && attached->cmsg_type == SCM_RIGHTS)
        buffer_append(&wire->input_fds, CMSG_DATA(attached), attached->cmsg_len - CMSG_LEN(0));
    if ((header.msg_flags & MSG_CTRUNC) || wire->input_fds.size > sizeof(int) * 2 * WIRE_MAX_FDS)
        return error_set(error, "receive: too many open descriptors");
    return 0;
}

int wire_fill(struct wire *wire, struct error *error)
{
    return receive_part(wire, MSG_DONTWAIT, error);
}

int wire_next(struct wire *wire, struct message *message, struct error *error)
{
    struct span unread = span_slice(buffer_span(&wire->input), wire->input_used, SIZE_MAX);
    struct frame_header header;
    if (unread.size < sizeof header)
        return 0;
    memcpy(&header, unread.data, sizeof header);
    if (header.size > MAX_FRAME_SIZE || header.fd_count > WIRE_MAX_FDS ||
        header.fd_count * sizeof(int) > wire->input_fds.size)
        return error_set(error, "the other process sent a frame that is out of bounds");
    struct span content = span_slice(unread, sizeof header, header.size);
    if (content.size < header.size)
        return 0;
    wire->input_used += sizeof header + header.size;
    take_input_fds(wire, header.fd_count, &message->fds);
    if (document_decode(&message->document, content, error) < 0)
        return -1;
    const value_t *parts = &message->document.root;
    int64_t kind = value_int(value_at(parts, 0), -1);
    message->id = value_int(value_at(parts, 1), 0);
    message->name = value_text(value_at(parts, 2));
    message->body = value_at(parts, 3);
    if (kind < MESSAGE_REQUEST || kind > MESSAGE_FAILURE || !message->name || !message->body)
        return error_set(error, "the other process sent a malformed message");
    message->kind = (enum message_kind)kind;
    return 1;
}

static int await(int fd, short events, int64_t timeout_ms, struct error *error)
{
    struct pollfd watched = {.fd = fd, .events = events};
    int ready = poll(&watched, 1, timeout_ms > 0 ? (int)timeout_ms : 0);
    if (ready == 0)
        return error_set(error, "the other process did not answer in time");
    return ready < 0 && errno != EINTR ? error_errno(error, "poll") : 0;
}

int wire_drain(struct wire *wire, struct error *error)
{
    while (wire_flush(wire, error) == 0) {
        if (TAILQ_EMPTY(&wire->output))
            return 0;
        if (await(wire->fd, POLLOUT, DRAIN_TIMEOUT_MS, error) < 0)
            break;
    }
    return -1;
}

int wire_send(struct wire *wire, const char *name, struct span body, struct fd_list *fds, struct error *error)
{
    wire_queue(wire, MESSAGE_REQUEST, 0, name, body, fds);
    return wire_drain(wire, error);
}

int wire_receive(struct wire *wire, struct message *message, int timeout_ms, struct error *error)
{
    int64_t deadline = clock_steady_ms() + timeout_ms;
    for (;;) {
        int found = wire_next(wire, message, error);
        if (found != 0)
            return found < 0 ? -1 : 0;
        if (timeout_ms >= 0 && await(wire->fd, POLLIN, deadline - clock_steady_ms(), error) < 0)
            return -1;
        if (receive_part(wire, timeout_ms >= 0 ? MSG_DONTWAIT : 0, error) < 0)
            return -1;
    }
}
