#include "protocol/guest_frames.h"

#include "base/file.h"
#include "base/reader.h"
#include "base/utf8.h"

#define LENGTH_WIDTH 3
#define LONGEST_REASON 300

int guest_frame_take(struct span *input, struct guest_frame *frame, struct error *error)
{
    struct span rest = *input;
    size_t size;
    if (!reader_number(&rest, 1, &frame->kind) || !reader_number(&rest, LENGTH_WIDTH, &size))
        return 0;
    if (size > GUEST_FRAME_SIZE)
        return error_set(error, "the guest broke its protocol");
    if (!reader_exact(&rest, size, &frame->data))
        return 0;
    *input = rest;
    return 1;
}

int guest_frame_ending(const struct guest_frame *frame, struct error *error)
{
    AUTO_BUFFER reason = {0};
    if (frame->kind == GUEST_EXITED && frame->data.size == 1)
        return (unsigned char)frame->data.data[0];
    if (frame->kind == GUEST_OUT_OF_MEMORY)
        return GUEST_LACKED_MEMORY;
    utf8_escape(&reason, span_slice(frame->data, 0, LONGEST_REASON), false);
    return error_set(error, "%s",
                     frame->kind == GUEST_FAILED ? buffer_text(&reason) : "the guest broke its protocol");
}

int guest_link_read(struct guest_link *link, struct guest_frame *frame, struct error *error)
{
    for (;;) {
        struct span rest = span_slice(buffer_span(&link->input), link->used, SIZE_MAX);
        int found = guest_frame_take(&rest, frame, error);
        link->used = link->input.size - rest.size;
        if (found != 0)
            return found < 0 ? -1 : 0;
        buffer_consume(&link->input, link->used);
        link->used = 0;
        ssize_t count =
            read(link->fd, buffer_reserve(&link->input, 2 * GUEST_FRAME_SIZE), 2 * GUEST_FRAME_SIZE);
        if (count <= 0)
            return error_set(error, "the guest has ended");
        link->input.size += (size_t)count;
    }
}

int guest_link_write(int fd, enum guest_frame_kind kind, struct span data)
{
    do {
        AUTO_BUFFER frame = {0};
        struct span part = reader_take(&data, GUEST_FRAME_SIZE);
        buffer_add_number(&frame, kind, 1);
        buffer_add_number(&frame, part.size, LENGTH_WIDTH);
        buffer_add(&frame, part);
        if (file_write_all(fd, buffer_span(&frame)) < 0)
            return -1;
    } while (data.size > 0);
    return 0;
}
