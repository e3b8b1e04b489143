/* What is written down about the end of an action: for the store and the agent. */
#pragma once

#include "gateway/action.h"

/* "allow", "ask" or "deny", with the daemon's own objections counted. */
const char *outcome_decision(const struct action *action);

/* The input of the store's `finish`; fills action->result. */
void outcome_write(struct action *action);

/* Fills action->result with the ending alone, for when nothing could be recorded. */
void outcome_bare_result(struct action *action);

/* The reply to the agent: action->result, with the id and the receipt. */
void outcome_reply(struct action *action, const value_t *receipt, struct writer *reply);
