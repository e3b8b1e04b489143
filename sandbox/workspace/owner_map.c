#include "workspace/owner_map.h"

#include "identity.h"

#include <fcntl.h>

static struct {
    int fd;
    uid_t owner;
    gid_t group;
    bool is_new;
} last = {.fd = -1};

static void remember(int fd, uid_t owner, gid_t group)
{
    fd_close(&last.fd);
    last.fd = fd;
    last.owner = owner;
    last.group = group;
}

int owner_map_get(const struct host *host, uid_t owner, gid_t group, struct error *error)
{
    if (last.fd < 0 || last.owner != owner || last.group != group) {
        remember(identity_owner_map(host, owner, group, error), owner, group);
        last.is_new = last.fd >= 0;
    }
    return last.fd;
}

void owner_map_offer(struct wire *launcher)
{
    AUTO_WRITER ids = {0};
    AUTO_FD_LIST map = {0};
    if (!last.is_new)
        return;
    write_map(&ids);
    put_int(&ids, "owner", last.owner);
    put_int(&ids, "group", last.group);
    fd_list_add(&map, fd_take(&last.fd));
    wire_send(launcher, "owner_map", writer_finish(&ids), &map, &(struct error){""});
}

void owner_map_take(void *unused, struct message *offer)
{
    (void)unused;
    remember(fd_list_take(&offer->fds, 0), (uid_t)field_int(offer->body, "owner", -1),
             (gid_t)field_int(offer->body, "group", -1));
}

int owner_map_close_others(int first)
{
    /* One below `first` has been replaced already. */
    if (last.fd < first)
        last.fd = -1;
    else if (last.fd > first)
        last.fd = dup3(last.fd, first, O_CLOEXEC);
    return close_range((unsigned)(first + (last.fd >= 0)), ~0U, 0);
}
