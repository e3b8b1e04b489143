/* Where a call is admitted. The verdict becomes an ending or an envelope, and the store records the decision.
 * In the same transaction the store checks the key, the session, the stops and the quotas. No job starts
 * before that is durable. */
#pragma once

#include "gateway/action.h"
#include "gateway/workers/policy.h"

/* Takes the policy's reply over. It leaves the ending unset only for a clear allow, or for an ask that has
 * been approved. */
void admission_take_verdict(struct action *action, struct revision *revision, struct message *reply);

/* Exactly one of `result` and `error` is NULL. The action has its receipt by then, if there is one. */
typedef void admission_done_fn(struct action *action, const struct admission_result *result,
                               const struct store_error *error);

/* A key is looked up whatever the verdict, so a retry gets its first answer even after a reload. */
void admission_submit(struct action *action, admission_done_fn *done);
/* Records that the store has turned the first try down. It checks no key or quota. */
void admission_submit_refusal(struct action *action, const struct admission_result *refusal,
                              admission_done_fn *done);
