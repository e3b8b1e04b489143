/* The sandbox's network namespace: a loopback device, and no way out but the sockets that egress holds in it.
 */
#pragma once

#include "rpc/wire.h"

/* Configures the caller's own, new namespace. */
int network_set_up(struct error *error);
/* Moves the caller into `namespace`, gives that the listeners' addresses, and opens the sockets that
 * envelope/job_network.h lists. */
int network_open_sockets(int namespace, const value_t *listeners, struct fd_list *sockets,
                         struct error *error);
