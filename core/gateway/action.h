/* A call on its way along the road, and those who wait for it. */
#pragma once

#include "base/sealed_file.h"
#include "envelope/run.h"
#include "gateway/gateway.h"
#include "screen/excerpt.h"
#include "screen/screen.h"

#define ACTION_ID_SIZE 24

enum stage { STAGE_DECIDING, STAGE_ADMITTING, STAGE_QUEUED, STAGE_RUNNING, STAGE_RECORDING };

enum origin { ORIGIN_AGENT, ORIGIN_APPROVAL, ORIGIN_ROLLBACK, ORIGIN_PROFILE, ORIGIN_PIN };
enum stream { STREAM_STDOUT, STREAM_STDERR, STREAM_COUNT };

/* A status other than "ok" comes with a code and a message. */
struct ending {
    const char *status;
    char *code;
    char *message;
};

struct action {
    TAILQ_ENTRY(action) link;
    struct gateway *gateway;
    enum stage stage;
    enum origin origin;
    /* Where it goes on once the store has answered. */
    void (*next_stage)(struct action *action);
    char id[ACTION_ID_SIZE + 1];
    struct caller caller;
    /* True for `decide`, which stops after the decision is recorded. */
    bool only_decides;
    struct document request;
    int64_t received_wall_ms;
    int64_t received_ms;
    int64_t decided_ms;
    int64_t admitted_ms;
    /* The caller's own request, until it becomes a waiter. */
    struct asker *asker;
    TAILQ_HEAD(, waiter) waiters;
    size_t waiter_count;

    /* The session's labels and grants that it is decided with, and how often they have proved outdated. */
    struct document standing;
    size_t rehearings;
    /* By id, the earlier actions that the arguments name. */
    struct document references;
    /* For an approved call: each ask, with those who approved. */
    struct document approvals;
    char *revision;
    struct document verdict;
    const value_t *decision;
    /* Its arguments and its job are no evidence. */
    bool is_confidential;
    /* Why the policy failed. It is for the admin; the agent is not told. */
    char *policy_failure;
    /* The store's answer, if it found a quota exceeded. */
    struct document shortfall;
    /* From the deciding revision, whatever is reloaded later. */
    struct screen_tally tally;
    struct writer envelope;
    struct document receipt;

    struct fair_ticket turn;
    struct timer *patience;
    /* Why it was cancelled, if it was. */
    const char *cancellation;
    int64_t started_ms;
    /* NULL unless the job has dealings with egress. */
    struct outbound *outbound;
    /* NULL unless it has credentials. */
    struct leasing *leasing;
    struct document supplies;
    /* For a profile: what sandbox/keeper/console.h needs. It holds a token, and is never recorded. */
    struct document console;
    /* A sealed file with the change that the job applies or starts from, until it is sent; or -1. */
    int change_fd;
    /* The keeper's end of its link to egress, or -1. */
    int link_socket;
    struct document ledger;
    /* Of egress, for a request. */
    struct document report;
    struct run_report run;
    /* The change in that report. */
    struct mapping made_change;
    /* What came of the dialogue with an MCP server that ran as the job. */
    struct document upstream;
    struct writer response;
    struct excerpt output[STREAM_COUNT];
    bool output_blocked;
    struct writer artifacts;
    struct writer artifacts_skipped;
    /* What is shown of the change that the job has made. */
    struct document proposal;
    /* The deciding revision, where it has something to say about the output; and what it has made of that. */
    struct revision *shaper;
    struct document shaped;

    struct ending ending;
    struct writer result;

    /* What the store reads in place, until it calls back. */
    struct admission admission;
    struct outcome outcome;
    struct {
        struct writer record, request, terms, call, workflow, result, network, proposal;
        struct buffer labels;
    } encoded;
};

extern const char *const stream_names[STREAM_COUNT];

struct action *action_new(struct gateway *gateway, const struct caller *caller, const value_t *request,
                          struct asker *asker);
void action_free(struct action *action);
void action_forget_encoded(struct action *action);
/* Drops all that came of its verdict, so that it can be decided again. */
void action_forget_verdict(struct action *action);
/* Finds an admitted action that has not been answered for the last time. */
struct action *action_find(struct gateway *gateway, const char *session, const char *id);

const value_t *action_job(const struct action *action);
bool action_is_kind(const struct action *action, const char *kind);
/* An `mcp` job does one of these two, as its server demands. */
bool action_runs_command(const struct action *action);
bool action_sends_request(const struct action *action);
/* True for the kinds that a keeper runs. */
bool action_needs_keeper(const struct action *action);
/* True for a call that is to wait for people. */
bool action_is_pending(const struct action *action);
/* Of the change that the job applies or starts from; or NULL. */
const char *action_change_id(const struct action *action);
int64_t action_time_limit_ms(const struct action *action);

/* Screens with the rules that are in its scope, and its session's pseudonyms. */
void action_begin_screening(struct action *action, struct screen *screen);
/* Sets or replaces how the action ends. The message is screened. */
void action_end_as(struct action *action, const char *status, const char *code, const char *format, ...)
    PRINTF_LIKE(4);

/* A negative wait has no end. When a wait is over, the asker is told that the action is running. */
void action_add_waiter(struct action *action, struct asker *asker, int64_t wait_ms);
void action_stream(struct action *action, enum stream stream, struct span data);
void action_answer_waiters(struct action *action, struct span result);
