#include "protocol/websocket.h"

#include "base/reader.h"

#define FINAL 0x80
#define EXTENSION_BITS 0x70
#define OPCODE_BITS 0x0F
#define MASKED 0x80
#define LONGEST_SHORT 125
#define SIZE_IN_2_BYTES 126
#define SIZE_IN_8_BYTES 127

static int read_header(struct websocket_reader *reader, struct span *input, struct error *error)
{
    struct span rest = *input;
    size_t flags, size, high = 0;
    if (!reader_number(&rest, 1, &flags) || !reader_number(&rest, 1, &size))
        return 0;
    bool is_control = (flags & OPCODE_BITS) >= WEBSOCKET_FIRST_CONTROL;
    if ((flags & EXTENSION_BITS) || (size & MASKED) ||
        (is_control && (size > LONGEST_SHORT || !(flags & FINAL))))
        return error_set(error, "a WebSocket frame is masked, compressed or malformed");
    bool has_size = size == SIZE_IN_8_BYTES ? reader_number(&rest, 4, &high) && reader_number(&rest, 4, &size)
                                            : size != SIZE_IN_2_BYTES || reader_number(&rest, 2, &size);
    if (!has_size || (is_control && rest.size < size))
        return 0;
    *reader = (struct websocket_reader){true, flags & FINAL, (int)(flags & OPCODE_BITS),
                                        (uint64_t)high << 32 | size};
    *input = rest;
    return 1;
}

int websocket_next(struct websocket_reader *reader, struct span *input, struct websocket_piece *piece,
                   struct error *error)
{
    int found = reader->is_within_frame ? input->size > 0 : read_header(reader, input, error);
    if (found <= 0)
        return found;
    *piece = (struct websocket_piece){reader->opcode, .data = reader_take(input, reader->remaining)};
    reader->opcode = WEBSOCKET_CONTINUATION;
    reader->remaining -= piece->data.size;
    reader->is_within_frame = reader->remaining > 0;
    piece->ends_message = reader->is_final && !reader->is_within_frame;
    return 1;
}

void websocket_write(int opcode, bool is_final, struct span data, struct buffer *out)
{
    size_t width = data.size <= LONGEST_SHORT ? 0 : data.size <= UINT16_MAX ? 2 : 8;
    buffer_add_number(out, (uint64_t)opcode | (is_final ? FINAL : 0), 1);
    buffer_add_number(out, width == 0 ? data.size : width == 2 ? SIZE_IN_2_BYTES : SIZE_IN_8_BYTES, 1);
    buffer_add_number(out, data.size, width);
    buffer_add(out, data);
}
