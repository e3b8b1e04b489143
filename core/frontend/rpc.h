/* Finding the msgpack-RPC messages in a connection's input, and parsing the large ones off the loop. */
#pragma once

#include "frontend/connection.h"

/* Returns the size of the message that it has handled, or 0. It leaves a large one, and says so in `large`.
 */
size_t rpc_take(struct connection *connection, struct span input, struct scan *large);
/* Takes that one, once it is at the start of the connection's input. The connection pauses meanwhile. */
void rpc_take_large(struct connection *connection, struct scan scanned);
