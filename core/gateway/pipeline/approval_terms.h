/* What is written down when a call needs people: the terms that their approval binds. */
#pragma once

#include "gateway/action.h"

/* Puts `pending` into the open map of an admission. */
void asking_put_pending(struct action *action);
/* The input of the store's `approval.admit`, for an approved call that has been decided again. */
void asking_write_admission(struct action *action, bool is_first_try);
/* In milliseconds since 1970. */
int64_t asking_expiry(const struct action *action);
