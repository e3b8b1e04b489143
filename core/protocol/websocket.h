/* The frames that a WebSocket server sends, with no extension. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

#define WEBSOCKET_CONTINUATION 0
#define WEBSOCKET_FIRST_CONTROL 8

/* Starts zeroed. */
struct websocket_reader {
    bool is_within_frame;
    bool is_final;
    int opcode;
    uint64_t remaining;
};

/* Only the first piece of a message has its opcode. A control frame always comes whole. */
struct websocket_piece {
    int opcode;
    bool ends_message;
    struct span data;
};

/* Removes the next piece from `input` and returns 1, or returns 0 if more is needed. */
int websocket_next(struct websocket_reader *reader, struct span *input, struct websocket_piece *piece,
                   struct error *error);
void websocket_write(int opcode, bool is_final, struct span data, struct buffer *out);
