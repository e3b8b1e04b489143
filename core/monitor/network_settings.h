/* What egress must know of this host's network. It can read no file itself. */
#pragma once

#include "rpc/writer.h"

/* Each may be NULL. */
struct network_options {
    const char *proxy;
    const char *authorities;
    /* Takes the place of /etc/resolv.conf. */
    const char *name_server;
};

/* Fails for an option that is written wrongly. */
int network_options_check(const struct network_options *options, struct error *error);
/* Reads a map of `proxy`, `authorities` and `system_authorities`. */
int network_settings_read(const struct network_options *options, struct document *settings,
                          struct error *error);
/* Writes a map of `resolv_conf` and `hosts`, as they are now. */
void network_settings_write_resolver(const struct network_options *options, struct writer *writer);
