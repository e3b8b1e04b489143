/* A loaded policy: its worker, and its compiled redact rules. A question sees exactly one revision. */
#pragma once

#include "gateway/gateway.h"
#include "screen/screen.h"

struct revision {
    struct gateway *gateway;
    size_t holders;
    char *hash;
    struct screen *screen;
    bool has_alerts;
    /* A map whose keys are the capabilities that are confidential. */
    struct document confidential;
    /* The certificates of the hosts' `ca` files, by path. */
    struct document authorities;
    /* By name, the order for each collector. */
    struct document collectors;
    /* For `view` and `stop`, a map whose keys are the groups that may. */
    struct document console;
    /* Nil until the console has asked for it. */
    struct document inventory;
    struct channel *worker;
    int64_t worker_pid;
    size_t open_questions;
    struct timer *silence;
};

/* `offer` is the monitor's: the hash, the manifest, and the socket of a worker that has loaded them. */
struct revision *revision_new(struct gateway *gateway, struct message *offer, struct error *error);
/* The worker ends with the last holder. */
void revision_release(struct revision *revision);

/* Makes this the revision that new questions go to, and takes it over. */
void revision_activate(struct gateway *gateway, struct revision *revision);

/* `reply` is a failure if the policy raised, spent a budget or lost its worker. */
typedef void revision_reply_fn(void *context, struct revision *revision, struct message *reply);

void revision_ask(struct revision *revision, const char *question, struct span body, revision_reply_fn *done,
                  void *context);

/* Asks the current revision in the agent's turn, so that one agent's slow calls cannot starve another.
 * Takes the writer's bytes over. */
void revision_ask_in_turn(struct gateway *gateway, const char *agent, const char *question,
                          struct writer *body, revision_reply_fn *done, void *context);
/* Logs an error of the policy, screened. */
void revision_log_failure(const struct revision *revision, const char *action, const char *failure);
