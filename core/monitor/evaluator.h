/* A policy worker that is asked directly, with waiting: for a first load, and for commands with no daemon. */
#pragma once

#include "monitor/spawn.h"
#include "rpc/wire.h"

struct evaluator {
    pid_t pid;
    struct wire wire;
    /* The worker's answer to the load: `problems`, and if there are none, `manifest`. */
    struct message loaded;
};

/* Succeeds also when the policy has problems. A zeroed evaluator may be closed. */
int evaluator_open(struct evaluator *evaluator, const value_t *bundle, struct error *error);
void evaluator_close(struct evaluator *evaluator);

/* `reply` may be a failure, which is the policy's. An error is the worker's. */
int evaluator_ask(struct evaluator *evaluator, const char *question, struct span body, struct message *reply,
                  struct error *error);

#define AUTO_EVALUATOR AUTO(evaluator_close) struct evaluator
