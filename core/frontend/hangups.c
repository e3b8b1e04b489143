#include "frontend/hangups.h"

#include "base/memory.h"
#include "rpc/loop.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>

#define MOST_AT_ONCE 64
#define KEEPALIVE_SECONDS 15

struct hangups {
    int epoll;
    hangup_fn *notify;
    /* By descriptor. */
    void **contexts;
    size_t capacity;
};

/* Over TCP, only a probe that goes unanswered or is reset shows that the other end has closed altogether. */
static void probe(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_SECONDS}, sizeof(int));
}

static void on_ready(evutil_socket_t epoll, short what, void *context)
{
    (void)what;
    struct hangups *hangups = context;
    struct epoll_event ready[MOST_AT_ONCE];
    int count = epoll_wait(epoll, ready, MOST_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        int fd = ready[i].data.fd;
        bool is_gone = ready[i].events & (EPOLLHUP | EPOLLERR);
        /* A hang-up and an error are reported whatever is asked for. */
        if (!is_gone &&
            epoll_ctl(epoll, EPOLL_CTL_MOD, fd, &(struct epoll_event){EPOLLONESHOT, {.fd = fd}}) == 0)
            probe(fd);
        if (hangups->contexts[fd])
            hangups->notify(hangups->contexts[fd], is_gone);
    }
}

struct hangups *hangups_new(struct event_base *loop, hangup_fn *notify)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    if (epoll < 0)
        return NULL;
    struct hangups *hangups = memory_new(sizeof *hangups);
    *hangups = (struct hangups){epoll, notify};
    event_add(loop_event(loop, epoll, EV_READ | EV_PERSIST, on_ready, hangups), NULL);
    return hangups;
}

bool hangups_watch(struct hangups *hangups, int fd, void *context)
{
    if (epoll_ctl(hangups->epoll, EPOLL_CTL_ADD, fd,
                  &(struct epoll_event){EPOLLRDHUP | EPOLLONESHOT, {.fd = fd}}) < 0)
        return false;
    if ((size_t)fd >= hangups->capacity) {
        size_t capacity = 2 * (size_t)fd;
        hangups->contexts = memory_resize(hangups->contexts, capacity * sizeof(void *));
        memset(hangups->contexts + hangups->capacity, 0, (capacity - hangups->capacity) * sizeof(void *));
        hangups->capacity = capacity;
    }
    hangups->contexts[fd] = context;
    return true;
}

void hangups_forget(struct hangups *hangups, int fd)
{
    epoll_ctl(hangups->epoll, EPOLL_CTL_DEL, fd, NULL);
    hangups->contexts[fd] = NULL;
}
