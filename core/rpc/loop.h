/* libevent's loop, events and timers, with allocation failure handled once. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

struct timer;

struct event_base *loop_new(void);
struct event *loop_event(struct event_base *loop, int fd, short events, event_callback_fn callback,
                         void *context);

struct timer *timer_new(struct event_base *loop, void (*expired)(void *context), void *context);
/* Starts the timer, or moves its deadline. It fires once, and may be freed from its own callback. */
void timer_start(struct timer *timer, int64_t milliseconds);
/* Starts the timer unless it is already running. */
void timer_ensure(struct timer *timer, int64_t milliseconds);
void timer_stop(struct timer *timer);
/* Takes NULL. */
void timer_free(struct timer *timer);
