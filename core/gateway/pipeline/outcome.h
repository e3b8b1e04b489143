/* Recording how a job has ended, and the reply that tells its caller. */
#pragma once

#include "gateway/action.h"

/* Fills action->result, and has the store record it. If that fails, the result is `unknown` and no more. */
void outcome_record(struct action *action, action_fn *done);
/* Adds the id and the receipt to action->result. */
void outcome_complete_reply(struct action *action);
