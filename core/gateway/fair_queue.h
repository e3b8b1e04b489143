/* Shares a number of slots between agents. The next free slot goes to the agent that holds the fewest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

struct fair_lane;

struct fair_ticket {
    TAILQ_ENTRY(fair_ticket) link;
    struct fair_lane *lane;
    bool granted;
    /* May be called before fair_enter returns, and may leave the queue. */
    void (*on_granted)(void *context);
    void *context;
};

struct fair_queue {
    size_t slots;
    size_t slots_per_agent;
    /* The last so many free slots go only to agents that hold none. */
    size_t reserved;
    size_t granted;
    size_t waiting;
    bool paused;
    bool granting;
    TAILQ_HEAD(, fair_lane) lanes;
};

/* The queue starts paused. */
void fair_init(struct fair_queue *queue, size_t slots, size_t slots_per_agent);
void fair_set_paused(struct fair_queue *queue, bool paused);

/* Tells whether one more of this agent's tickets would be granted at once or find a place to wait. */
bool fair_has_room(const struct fair_queue *queue, const char *agent, size_t most_per_agent,
                   size_t most_in_all);

void fair_enter(struct fair_queue *queue, const char *agent, struct fair_ticket *ticket);
/* Gives up the slot or the place in line. A ticket that is not in the queue is left alone. */
void fair_leave(struct fair_queue *queue, struct fair_ticket *ticket);
