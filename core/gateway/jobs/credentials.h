/* An action's credentials: minted and recorded before its job starts, and revoked before its outcome is. */
#pragma once

#include "gateway/action.h"

/* For a job that is open at egress. On a failure it sets the action's ending. */
void leasing_begin(struct action *action, void (*done)(struct action *action));
/* Tries each revocation once. `done` may be called before this returns. */
void leasing_end(struct action *action, void (*done)(struct action *action));
/* Takes NULL. */
void leasing_free(struct leasing *leasing);
