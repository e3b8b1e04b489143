/* What is shown of the change that a job has made. Contents are screened before they are compared, so that no
 * hunk can cut a secret in two. */
#pragma once

#include "gateway/action.h"

/* If the report has a change: fills action->proposal, or sets action->output_blocked. */
void proposal_describe(struct action *action);
/* `change`, for the agent. */
void proposal_put_for_agent(struct action *action, struct writer *result);
/* `change` and `proposal`, for the store. */
void proposal_put_for_store(struct action *action, struct writer *outcome);
