#include "gateway/fair_queue.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

struct fair_lane {
    TAILQ_ENTRY(fair_lane) link;
    TAILQ_HEAD(, fair_ticket) tickets;
    size_t granted;
    size_t waiting;
    char *agent;
};

void fair_init(struct fair_queue *queue, size_t slots, size_t slots_per_agent)
{
    *queue = (struct fair_queue){.slots = slots, .slots_per_agent = slots_per_agent, .paused = true};
    TAILQ_INIT(&queue->lanes);
}

static struct fair_lane *find_lane(const struct fair_queue *queue, const char *agent)
{
    struct fair_lane *lane;
    TAILQ_FOREACH (lane, &queue->lanes, link) {
        if (strcmp(lane->agent, agent) == 0)
            break;
    }
    return lane;
}

static bool may_take_slot(const struct fair_queue *queue, size_t held)
{
    return !queue->paused && held < queue->slots_per_agent &&
           queue->granted + (held > 0 ? queue->reserved : 0) < queue->slots;
}

/* Lanes are kept in the order in which they were last served, which breaks ties. */
static struct fair_lane *neediest_lane(const struct fair_queue *queue)
{
    struct fair_lane *lane, *best = NULL;
    TAILQ_FOREACH (lane, &queue->lanes, link) {
        if (lane->waiting > 0 && may_take_slot(queue, lane->granted) &&
            (!best || lane->granted < best->granted))
            best = lane;
    }
    return best;
}

static void grant(struct fair_queue *queue)
{
    if (queue->granting)
        return;
    queue->granting = true;
    for (struct fair_lane *lane; queue->granted < queue->slots && (lane = neediest_lane(queue));) {
        struct fair_ticket *ticket = TAILQ_FIRST(&lane->tickets);
        TAILQ_REMOVE(&lane->tickets, ticket, link);
        TAILQ_REMOVE(&queue->lanes, lane, link);
        TAILQ_INSERT_TAIL(&queue->lanes, lane, link);
        lane->waiting--;
        queue->waiting--;
        lane->granted++;
        queue->granted++;
        ticket->granted = true;
        ticket->on_granted(ticket->context);
    }
    queue->granting = false;
}

void fair_set_paused(struct fair_queue *queue, bool paused)
{
    queue->paused = paused;
    grant(queue);
}

bool fair_has_room(const struct fair_queue *queue, const char *agent, size_t most_per_agent,
                   size_t most_in_all)
{
    const struct fair_lane *lane = find_lane(queue, agent);
    if (may_take_slot(queue, lane ? lane->granted : 0))
        return true;
    /* The reserve delays an agent's work, and turns none away. */
    if (!queue->paused && queue->granted + queue->reserved >= queue->slots)
        most_per_agent += queue->slots - queue->granted;
    /* However full the queue is, an agent with nothing waiting gets a place, so none can be shut out. */
    size_t waiting = lane ? lane->waiting : 0;
    return waiting < most_per_agent && (waiting == 0 || queue->waiting < most_in_all);
}

void fair_enter(struct fair_queue *queue, const char *agent, struct fair_ticket *ticket)
{
    struct fair_lane *lane = find_lane(queue, agent);
    if (!lane) {
        lane = memory_new(sizeof *lane);
        lane->agent = string_copy(agent);
        TAILQ_INIT(&lane->tickets);
        TAILQ_INSERT_TAIL(&queue->lanes, lane, link);
    }
    ticket->lane = lane;
    ticket->granted = false;
    TAILQ_INSERT_TAIL(&lane->tickets, ticket, link);
    lane->waiting++;
    queue->waiting++;
    grant(queue);
}

void fair_leave(struct fair_queue *queue, struct fair_ticket *ticket)
{
    struct fair_lane *lane = ticket->lane;
    if (!lane)
        return;
    if (ticket->granted) {
        lane->granted--;
        queue->granted--;
    } else {
        TAILQ_REMOVE(&lane->tickets, ticket, link);
        lane->waiting--;
        queue->waiting--;
    }
    ticket->lane = NULL;
    ticket->granted = false;
    if (lane->granted == 0 && lane->waiting == 0) {
        TAILQ_REMOVE(&queue->lanes, lane, link);
        free(lane->agent);
        free(lane);
    }
    grant(queue);
}
