#include "gateway/events.h"

#include "base/memory.h"

struct subscription {
    SLIST_ENTRY(subscription) link;
    enum event_kind kind;
    subscriber_fn *subscriber;
    void *context;
};

void events_subscribe(struct gateway *gateway, enum event_kind kind, subscriber_fn *subscriber, void *context)
{
    struct subscription *subscription = memory_new(sizeof *subscription);
    *subscription = (struct subscription){.kind = kind, .subscriber = subscriber, .context = context};
    SLIST_INSERT_HEAD(&gateway->subscriptions, subscription, link);
}

void events_publish(struct gateway *gateway, struct gateway_event event)
{
    const struct subscription *subscription;
    SLIST_FOREACH(subscription, &gateway->subscriptions, link)
    {
        if (subscription->kind == event.kind)
            subscription->subscriber(subscription->context, &event);
    }
}

static void publish_list(struct gateway *gateway, enum event_kind kind, const value_t *ids)
{
    if (value_count(ids) > 0)
        events_publish(gateway, (struct gateway_event){kind, .ids = ids});
}

void events_publish_endings(struct gateway *gateway, const value_t *output)
{
    publish_list(gateway, EVENT_SESSIONS_ENDED, field(output, "ended_sessions"));
    publish_list(gateway, EVENT_SESSIONS_STOPPED, field(output, "stopped_sessions"));
    publish_list(gateway, EVENT_ACTIONS_ENDED, field(output, "ended_actions"));
}

bool events_list_holds(const value_t *ids, const char *id)
{
    for (size_t i = 0; i < value_count(ids); i++) {
        if (span_equal(value_bytes(value_at(ids, i)), span_of(id)))
            return true;
    }
    return false;
}
