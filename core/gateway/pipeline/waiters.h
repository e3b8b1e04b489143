/* Calls that wait for people. They live in the store; the gateway keeps only those who wait for their answer.
 */
#pragma once

#include "gateway/action.h"

/* Answers with the action once it has ended, or when `wait_ms` is over; a negative wait has no end. Without
 * `outlasts_pending`, a pending action is answered at once. */
void waiting_follow(struct gateway *gateway, const char *session, const char *id, int64_t wait_ms,
                    bool outlasts_pending, struct asker *asker);
/* Cancels an action that the gateway does not have in hand, and then answers in the same way. */
void waiting_withdraw(struct gateway *gateway, const char *session, const char *id, int64_t wait_ms,
                      struct asker *asker);
/* Has those who wait for this action, or with NULL for any, look again. */
void waiting_wake(struct gateway *gateway, const char *id);
