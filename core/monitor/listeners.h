/* The daemon's listening sockets. The monitor holds them, so clients wait while a gateway is replaced. */
#pragma once

#include "rpc/address.h"
#include "rpc/wire.h"

#define MOST_LISTENERS 16

struct listener_settings {
    const char *state;
    const char *const *addresses;
    size_t address_count;
    /* HOST:PORT, tls:HOST:PORT or NULL. */
    const char *http;
    /* NULL for a self-signed pair, kept in the state directory. */
    const char *tls_certificate;
    const char *tls_key;
    /* -1 for none. */
    int64_t admin_group;
};

struct listeners {
    size_t count;
    struct {
        int fd;
        bool is_admin;
        bool is_http;
        bool is_tls;
        /* NULL for TCP. */
        char *path;
        /* As a client would write it. */
        char *address;
    } sockets[MOST_LISTENERS + 3];
    struct buffer certificate;
    struct buffer key;
};

int listeners_parse_http(struct address *address, const char *text, struct error *error);
int listeners_open(struct listeners *listeners, const struct listener_settings *settings,
                   struct error *error);
/* Puts what a gateway needs into the open map, and copies of the sockets into `fds`, in the same order. */
void listeners_describe(const struct listeners *listeners, struct writer *settings, struct fd_list *fds);
void listeners_close(struct listeners *listeners);
