#include "unit.h"

#include "gateway/fair_queue.h"

static char served[16];

static void note(void *agent)
{
    served[strlen(served)] = *(const char *)agent;
}

TEST(a_free_slot_goes_to_the_agent_that_holds_the_fewest)
{
    static char agents[][2] = {"a", "a", "a", "a", "b", "b", "c"};
    struct fair_ticket tickets[7];
    struct fair_queue queue;
    fair_init(&queue, 2, 2);
    fair_set_paused(&queue, false);
    for (size_t i = 0; i < 7; i++) {
        tickets[i] = (struct fair_ticket){.on_granted = note, .context = agents[i]};
        fair_enter(&queue, agents[i], &tickets[i]);
    }
    CHECK(!fair_has_room(&queue, "a", 2, 100) && fair_has_room(&queue, "c", 2, 100));
    CHECK(!fair_has_room(&queue, "c", 2, 5) && fair_has_room(&queue, "newcomer", 2, 5));
    static const size_t leaving[] = {0, 4, 1, 6, 2, 5, 3};
    for (size_t i = 0; i < 7; i++) {
        CHECK(tickets[leaving[i]].granted);
        fair_leave(&queue, &tickets[leaving[i]]);
    }
    CHECK_SAME(span_of(served), span_of("aabcaba"));
    CHECK(TAILQ_EMPTY(&queue.lanes));
}

TEST(the_reserved_slots_go_only_to_agents_that_hold_none)
{
    static char agents[][2] = {"a", "a", "b", "a", "b", "c"};
    struct fair_ticket tickets[6];
    struct fair_queue queue;
    fair_init(&queue, 4, 4);
    queue.reserved = 1;
    fair_set_paused(&queue, false);
    for (size_t i = 0; i < 6; i++) {
        /* With no place to wait, the fourth job is taken on all the same, and the fifth is not. */
        CHECK(fair_has_room(&queue, "a", 0, 100) == (i < 4));
        tickets[i] = (struct fair_ticket){.on_granted = note, .context = agents[i]};
        fair_enter(&queue, agents[i], &tickets[i]);
    }
    CHECK_SAME(span_of(served), span_of("aabc"));
    fair_leave(&queue, &tickets[5]);
    CHECK_SAME(span_of(served), span_of("aabc"));
    fair_leave(&queue, &tickets[0]);
    CHECK_SAME(span_of(served), span_of("aabca"));
    for (size_t i = 0; i < 6; i++)
        fair_leave(&queue, &tickets[i]);
}
