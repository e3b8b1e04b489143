/* Screening what egress reports of an action: its ledger, and the response to its request. */
#pragma once

#include "gateway/action.h"

/* Fills action->response from action->report, or sets action->output_blocked. */
void traffic_screen_response(struct action *action);
/* Each puts its fields into an open map, and nothing for an action that had no network. */

/* `refused`, for the agent. */
void traffic_put_refusals(struct action *action, struct writer *result);
/* `network`: the whole ledger, for a payload. */
void traffic_put_ledger(struct action *action, struct writer *outcome);
/* `network`: totals and destinations, for the chain. */
void traffic_put_summary(struct action *action, struct writer *data);
