#include "rpc/loop.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

#include <stdlib.h>

struct timer {
    struct event *event;
    void (*expired)(void *context);
    void *context;
};

struct event_base *loop_new(void)
{
    struct event_base *loop = event_base_new();
    if (!loop) {
        log_line("cannot create an event loop");
        exit(1);
    }
    return loop;
}

struct event *loop_event(struct event_base *loop, int fd, short events, event_callback_fn callback,
                         void *context)
{
    struct event *event = event_new(loop, fd, events, callback, context);
    if (!event)
        memory_exhausted();
    return event;
}

static void on_timeout(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    struct timer *timer = context;
    timer->expired(timer->context);
}

struct timer *timer_new(struct event_base *loop, void (*expired)(void *context), void *context)
{
    struct timer *timer = memory_new(sizeof *timer);
    *timer = (struct timer){loop_event(loop, -1, 0, on_timeout, timer), expired, context};
    return timer;
}

void timer_start(struct timer *timer, int64_t milliseconds)
{
    struct timeval interval = clock_interval(milliseconds);
    if (event_add(timer->event, &interval) < 0)
        memory_exhausted();
}

void timer_ensure(struct timer *timer, int64_t milliseconds)
{
    if (!event_pending(timer->event, EV_TIMEOUT, NULL))
        timer_start(timer, milliseconds);
}

void timer_stop(struct timer *timer)
{
    event_del(timer->event);
}

void timer_free(struct timer *timer)
{
    if (timer)
        event_free(timer->event);
    free(timer);
}
