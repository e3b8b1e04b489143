#include "egress/resolver.h"

#include "base/memory.h"
#include "base/reader.h"

#include <event2/dns.h>

#define MOST_RUNNING_IN_GROUP 32
/* A lookup is two queries. The library's own limit is 64 in all. */
#define MOST_QUERIES "8192"

struct resolver {
    struct evdns_base *dns;
    struct buffer hosts;
};

static void ignore_log(int is_warning, const char *message)
{
    (void)is_warning;
    (void)message;
}

struct resolver *resolver_new(struct event_base *loop)
{
    struct resolver *resolver = memory_new(sizeof *resolver);
    evdns_set_log_fn(ignore_log);
    resolver->dns = evdns_base_new(loop, 0);
    if (!resolver->dns)
        memory_exhausted();
    /* Some servers do not echo a name's case. */
    evdns_base_set_option(resolver->dns, "randomize-case", "0");
    evdns_base_set_option(resolver->dns, "timeout", "3");
    evdns_base_set_option(resolver->dns, "max-inflight", MOST_QUERIES);
    return resolver;
}

static struct span next_word(struct span *line)
{
    *line = span_trim(*line);
    return reader_item(line, " \t");
}

static struct span next_line(struct span *text)
{
    struct span line = reader_item(text, "\n");
    return reader_until(&line, "#;");
}

/* The library puts each new suffix first. */
static void add_suffixes(struct evdns_base *dns, struct span line, size_t room)
{
    AUTO_FREE char *suffix = span_copy(next_word(&line));
    if (!*suffix || room == 0)
        return;
    add_suffixes(dns, line, room - 1);
    if (*suffix != '.')
        evdns_base_search_add(dns, suffix);
}

void resolver_configure(struct resolver *resolver, const value_t *settings)
{
    enum { MOST_SUFFIXES = 8 };
    buffer_free(&resolver->hosts);
    buffer_add(&resolver->hosts, field_bytes(settings, "hosts"));
    evdns_base_clear_nameservers_and_suspend(resolver->dns);
    evdns_base_search_clear(resolver->dns);
    for (struct span text = field_bytes(settings, "resolv_conf"); text.size > 0;) {
        struct span line = next_line(&text), keyword = next_word(&line);
        AUTO_FREE char *value = span_copy(span_trim(line));
        if (span_is(keyword, "nameserver"))
            evdns_base_nameserver_ip_add(resolver->dns, value);
        else if (span_is(keyword, "search") || span_is(keyword, "domain"))
            add_suffixes(resolver->dns, line, MOST_SUFFIXES);
    }
    if (evdns_base_count_nameservers(resolver->dns) == 0)
        evdns_base_nameserver_ip_add(resolver->dns, "127.0.0.1");
    evdns_base_resume(resolver->dns);
}

static void add_address(struct lookup *lookup, struct ip_address address)
{
    if (lookup->count == LOOKUP_MAX_ADDRESSES)
        return;
    size_t place = lookup->count++;
    for (; place > 0 && ip_is_v4(&address) && !ip_is_v4(&lookup->addresses[place - 1]); place--)
        lookup->addresses[place] = lookup->addresses[place - 1];
    lookup->addresses[place] = address;
}

struct lookup *lookup_new(struct resolver *resolver, struct lookup_group *group, const char *name)
{
    struct lookup *lookup = memory_new(sizeof *lookup);
    struct ip_address address;
    *lookup = (struct lookup){resolver, string_copy(name), .group = group};
    if (ip_parse(span_of(name), &address)) {
        add_address(lookup, address);
        return lookup;
    }
    for (struct span text = buffer_span(&resolver->hosts); text.size > 0;) {
        struct span line = next_line(&text), spelled = next_word(&line);
        while (line.size > 0) {
            if (span_is(next_word(&line), name) && ip_parse(spelled, &address))
                add_address(lookup, address);
        }
    }
    return lookup;
}

static void start(struct lookup *lookup);

static void leave_queue(struct lookup *lookup)
{
    if (lookup->is_queued)
        LIST_REMOVE(lookup, link);
    lookup->is_queued = false;
}

/* The newest goes first, since its waiter is the least likely to have given up. */
static void start_queued(struct lookup_group *group)
{
    for (struct lookup *next;
         group->running < MOST_RUNNING_IN_GROUP && (next = LIST_FIRST(&group->queued));) {
        leave_queue(next);
        if (!LIST_EMPTY(&next->waiters))
            start(next);
    }
}

static void destroy(struct lookup *lookup)
{
    free(lookup->name);
    free(lookup);
}

static void on_resolved(int failure, struct evutil_addrinfo *found, void *context)
{
    struct lookup *lookup = context;
    struct lookup_group *group = lookup->is_abandoned ? NULL : lookup->group;
    int port;
    lookup->request = NULL;
    for (const struct evutil_addrinfo *entry = failure ? NULL : found; entry; entry = entry->ai_next)
        add_address(lookup, ip_from_socket(entry->ai_addr, &port));
    if (found)
        evutil_freeaddrinfo(found);
    for (struct lookup_waiter *waiter; (waiter = LIST_FIRST(&lookup->waiters));) {
        lookup_leave(waiter);
        waiter->done(waiter->context);
    }
    lookup->is_running = false;
    if (lookup->is_abandoned)
        destroy(lookup);
    else
        lookup->group->running--;
    if (group)
        start_queued(group);
}

static void start(struct lookup *lookup)
{
    struct evutil_addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP};
    lookup->is_running = true;
    lookup->group->running++;
    struct evdns_getaddrinfo_request *request =
        evdns_getaddrinfo(lookup->resolver->dns, lookup->name, NULL, &hints, on_resolved, lookup);
    /* With none, it has already been answered, and may be gone. */
    if (request)
        lookup->request = request;
}

void lookup_await(struct lookup *lookup, struct lookup_waiter *waiter)
{
    if (lookup->count > 0) {
        waiter->done(waiter->context);
        return;
    }
    waiter->is_waiting = true;
    LIST_INSERT_HEAD(&lookup->waiters, waiter, link);
    if (!lookup->is_running && !lookup->is_queued) {
        lookup->is_queued = true;
        LIST_INSERT_HEAD(&lookup->group->queued, lookup, link);
    }
    start_queued(lookup->group);
}

void lookup_leave(struct lookup_waiter *waiter)
{
    if (waiter->is_waiting)
        LIST_REMOVE(waiter, link);
    waiter->is_waiting = false;
}

void lookup_free(struct lookup *lookup)
{
    if (!lookup)
        return;
    leave_queue(lookup);
    if (!lookup->is_running) {
        destroy(lookup);
        return;
    }
    lookup->is_abandoned = true;
    lookup->group->running--;
    if (lookup->request)
        evdns_getaddrinfo_cancel(lookup->request);
}
