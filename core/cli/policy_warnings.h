/* The usual mistakes in a policy that loads. */
#pragma once

#include "cli/offline_policy.h"

/* Gives an array in the form of a load's problems, each with a `warning` code. */
void policy_warnings_find(struct loaded_policy *policy, struct document *warnings);
