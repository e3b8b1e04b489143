/* The server's name in a TLS ClientHello. */
#pragma once

#include "base/buffer.h"

/* Of the hello itself. Post-quantum key shares make one about 2 KiB. */
#define TLS_MAX_HELLO_SIZE ((size_t)16 * 1024)

enum hello_result { HELLO_COMPLETE, HELLO_NEEDS_MORE, HELLO_MALFORMED };

/* `input` is what a client has sent, in any number of records. `name` stays empty if it names no server. */
enum hello_result tls_hello_read(struct span input, struct buffer *name);
