/* The status, code and message with which an action ends. Each message helps a model revise its plan. */
#pragma once

#include "gateway/action.h"

#define ENDING_DAEMON_STOPS "The daemon is stopping; call again when it is back."
#define ENDING_BLOCKED "The output could not be screened, so it is withheld."
#define ENDING_CANCELLED "The action was cancelled by its caller."
#define ENDING_UNRECORDED "The outcome could not be recorded, so it is withheld; the job may have run."

/* Takes the policy's reply over. Leaves the ending unset only for a clear allow, or an ask that has been
 * approved. */
void endings_from_verdict(struct action *action, struct message *verdict);
/* Returns true, with the ending set, if the store has turned an admission down. */
bool endings_from_admission(struct action *action, const struct admission_result *answer);
/* For a job that was cancelled before it started. */
void endings_from_withdrawal(struct action *action);
void endings_from_report(struct action *action);
/* For a `request` job. The report is empty if egress was lost before it answered. */
void endings_from_response(struct action *action);
/* Withholds the output if a rule that does so has matched anywhere in it. */
void endings_from_screening(struct action *action);
/* For a decision that could not be recorded. */
void endings_from_store_failure(struct action *action, const struct store_error *failure);
