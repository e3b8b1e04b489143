/* What is said to an upstream MCP server for one job: a greeting, a look at the tool's definition, and the
 * call if that is as it was pinned. It knows no transport, and trusts nothing that it hears. */
#pragma once

#include "rpc/writer.h"

enum upstream_step { UPSTREAM_GREETING, UPSTREAM_LISTING, UPSTREAM_CALLING, UPSTREAM_OVER };

struct upstream_client {
    /* The job's `mcp`. With no `tool`, the result is the server's definitions. */
    const value_t *order;
    size_t result_limit;
    enum upstream_step step;
    /* Empty until the greeting has been answered. */
    char version[16];
    bool is_modern;
    int64_t last_id;
    size_t pages;
    /* Lines of JSON, for the transport to take and send. */
    struct buffer unsent;
    /* How much the transport has taken and not yet sent. */
    size_t backlog;
    struct document definition;
    struct writer definitions;
    bool was_called;
    /* It has failed in a way that leaves open whether the tool ran. */
    bool is_unanswered;
    /* Once it is over: `result`, or `code` and `message`. */
    struct writer outcome;
};

/* `job` must outlast it. */
struct upstream_client *upstream_new(const value_t *job);
void upstream_free(struct upstream_client *client);
/* A transport may refuse a longer message unread. */
size_t upstream_longest_message(const struct upstream_client *client);
void upstream_receive(struct upstream_client *client, struct span json);
/* The same for each of a stream of server-sent events. */
void upstream_receive_events(struct upstream_client *client, struct span stream);
/* Does nothing once it is over. */
void upstream_fail(struct upstream_client *client, const char *code, const char *format, ...) PRINTF_LIKE(3);
/* Puts `was_called`, `is_unanswered` and the outcome, if there is one, into an open map. */
void upstream_put_report(struct upstream_client *client, struct writer *report);
