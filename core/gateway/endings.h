/* The status, code and message with which an action ends. Each message helps a model revise its plan. */
#pragma once

#include "gateway/action.h"

#define ENDING_DAEMON_STOPS "The daemon is stopping; call again when it is back."
#define ENDING_UNRECORDED "The outcome could not be recorded, so it is withheld; the job may have run."

/* Takes the policy's reply over. Leaves the ending unset only for a clear allow. */
void endings_from_verdict(struct action *action, struct message *verdict);
/* `shortfall` is the store's answer to an admission that exceeds a quota. */
void endings_from_shortfall(struct action *action, const value_t *shortfall);
/* For a job that was cancelled before it started. */
void endings_from_withdrawal(struct action *action);
void endings_from_report(struct action *action);
/* For a `request` job. The report is empty if egress was lost before it answered. */
void endings_from_response(struct action *action);
