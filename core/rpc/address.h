/* Addresses as people write them: unix:PATH and tls:HOST:PORT. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

struct address {
    /* NULL for a TLS address. It points into the parsed text. */
    const char *path;
    char host[256];
    char port[6];
};

int address_parse(struct address *address, const char *text, struct error *error);

/* These return a socket. A path may be longer than the kernel's limit on socket addresses. */
int address_connect(const struct address *address, struct error *error);
/* The socket does not block. A Unix socket that nothing listens on is replaced; it starts with mode 0600. */
int address_listen(const struct address *address, struct error *error);
