/* The usual mistakes in a policy that loads. */
#pragma once

#include "cli/policy_loader.h"

/* Gives an array in the form of a load's problems, each with a `warning` code. */
void policy_warnings_find(struct loaded_policy *policy, struct document *warnings);
