/* The state of the gateway process, and what its front ends may ask of it. Front ends only translate. */
#pragma once

#include "envelope/envelope.h"
#include "gateway/fair_queue.h"
#include "rpc/channel.h"
#include "store/store.h"

#define NAME_SIZE 65

/* Who calls. It comes from the token alone. */
struct caller {
    char agent[NAME_SIZE];
    char team[NAME_SIZE];
    char environment[NAME_SIZE];
    char session[NAME_SIZE];
    /* Empty unless the session shares the labels and quotas of another, or acts for a person. */
    char family[NAME_SIZE];
    char on_behalf_of[NAME_SIZE];
};

void caller_put(const struct caller *caller, struct writer *writer);
struct caller caller_of(const value_t *map);

/* Why a request has no result. A denial is a result. */
enum refusal {
    REFUSAL_UNAUTHENTICATED = -32001,
    REFUSAL_NOT_FOUND = -32002,
    REFUSAL_UNAVAILABLE = -32003,
    REFUSAL_MALFORMED = -32600,
    REFUSAL_NO_METHOD = -32601,
    REFUSAL_BAD_PARAMETERS = -32602,
};

/* Whoever waits for an answer. Exactly one of `answer` and `refuse` is called, once, and nothing after it. */
struct asker {
    void (*answer)(struct asker *asker, struct span result);
    void (*refuse)(struct asker *asker, enum refusal refusal, const char *message);
    /* NULL unless the asker wants a job's output as it comes. */
    void (*output)(struct asker *asker, const char *action, const char *stream, struct span data);
    /* Set when its call turns out to be an earlier one, whose action it is given. */
    bool has_joined;
};

/* A store_done_fn that passes an operation's output, or its failure, on to an asker. */
void asker_relay(void *asker, const value_t *output, const struct store_error *failure);

/* What upkeep last found. */
struct condition {
    int64_t head;
    int64_t signed_records;
    int64_t bytes;
    bool is_full;
    bool has_backlog;
    bool cannot_keep_up;
    bool is_signing;
    bool cannot_sign;
    int64_t next_signing_ms;
    /* Calls that could not be recorded, and until when the latest counts against the daemon's health. */
    int64_t unrecorded;
    int64_t unwritable_until_ms;
};

struct gateway {
    struct event_base *loop;
    struct channel *monitor;
    struct store *store;
    bool stopping;

    struct revision *revision;
    struct fair_queue decisions;
    struct timer *policy_absence;

    struct channel *launcher;
    struct envelope_key envelope_key;
    /* What the launcher found that this host can enforce. */
    struct document walls;
    struct fair_queue jobs;
    /* Memory jobs share the store's thread with every other call. */
    struct fair_queue memory_jobs;
    size_t most_queued_per_agent;
    /* Executions whose launcher died, until the monitor has seen their processes die too. */
    LIST_HEAD(, execution) orphans;
    /* When the launcher was sent a ping that it has yet to answer, or 0. */
    int64_t launcher_pinged_ms;

    /* The monitor offers the first before any policy, so every call finds one, dead or alive. */
    struct channel *egress;
    struct envelope_key egress_key;
    /* For the envelopes against which the monitor leases secrets. */
    struct envelope_key broker_key;
    /* From the store, so that pseudonyms outlast a restart. */
    struct digest pseudonym_key;
    struct revocation_watch *revocations;

    TAILQ_HEAD(, action) actions;

    /* Those who wait for an action that waits for people. */
    LIST_HEAD(, follower) followers;
    struct timer *sweep;
    struct timer *delivery;
    size_t deliveries_under_way;

    int64_t retain_ms;
    int64_t max_store;
    struct timer *upkeep;
    struct condition condition;
    STAILQ_HEAD(, signing) signings;
    LIST_HEAD(, shipper) shippers;
    struct timer *login_window;
    int64_t failed_logins;

    struct known_standing *standings;
    struct timer *expiry;
    /* When that timer fires, on the steady clock; or 0. */
    int64_t next_expiry_ms;
    /* The front ends' part, for an array of ids. */
    void (*on_sessions_ended)(const value_t *sessions);
};

/* Has the monitor replace egress. It fits a timer whose context is the gateway. */
void gateway_egress_is_stuck(void *gateway);
/* Appends a record of this kind. `done` may be NULL. */
void gateway_note(struct gateway *gateway, const char *kind, struct writer *data, store_done_fn *done,
                  void *context);
