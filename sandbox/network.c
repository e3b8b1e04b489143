#include "network.h"

#include <linux/if.h>
#include <netlink/route/link.h>

/* The first device of every namespace. */
#define LOOPBACK_INDEX 1

static int raise_loopback(struct nl_sock *socket)
{
    struct rtnl_link *loopback = rtnl_link_alloc();
    struct rtnl_link *change = rtnl_link_alloc();
    int result = -NLE_NOMEM;
    if (loopback && change) {
        rtnl_link_set_ifindex(loopback, LOOPBACK_INDEX);
        rtnl_link_set_flags(change, IFF_UP);
        result = rtnl_link_change(socket, loopback, change, 0);
    }
    rtnl_link_put(loopback);
    rtnl_link_put(change);
    return result;
}

int network_set_up(struct error *error)
{
    struct nl_sock *socket = nl_socket_alloc();
    int result = socket ? nl_connect(socket, NETLINK_ROUTE) : -NLE_NOMEM;
    if (result == 0)
        result = raise_loopback(socket);
    nl_socket_free(socket);
    return result < 0 ? error_set(error, "raise the loopback device: %s", nl_geterror(result)) : 0;
}
