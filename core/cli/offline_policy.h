/* Loading a policy for a command that needs no daemon. */
#pragma once

#include "cli/command.h"
#include "monitor/evaluator.h"

struct loaded_policy {
    struct document bundle;
    struct evaluator evaluator;
    /* NULL if the policy has errors. */
    const value_t *manifest;
    /* The errors, with their source lines. */
    struct document problems;
};

/* Succeeds also when the policy has errors. */
int offline_policy_try(struct loaded_policy *policy, const char *folder, struct error *error);
/* Prints the errors, and fails, if there are any. */
int offline_policy_open(struct loaded_policy *policy, const char *folder, struct error *error);
/* Loads a stored revision; with NULL, the latest. */
int offline_policy_open_stored(struct loaded_policy *policy, const struct invocation *invocation,
                               const char *revision, struct error *error);
void offline_policy_close(struct loaded_policy *policy);

#define AUTO_POLICY AUTO(offline_policy_close) struct loaded_policy

int offline_policy_fetch(const struct invocation *invocation, const char *revision, struct document *bundle,
                         struct error *error);
void offline_policy_print_problems(const value_t *problems);
