/* The one way that every call takes. pipeline.c has its stages, in order. */
#pragma once

#include "gateway/action.h"
#include "gateway/workers/policy.h"

/* Takes an action that has yet to be decided. */
void pipeline_enter(struct action *action);
/* Takes one that comes with its verdict. The context is the action. */
policy_reply_fn pipeline_take_verdict;
/* Has the action end as soon as it can. `reason` is a literal sentence. */
void pipeline_cancel(struct action *action, const char *reason);
