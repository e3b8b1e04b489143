/* Ending the pending calls and workflows that may not go on.
 *
 * A stop or the end of a session is in force at once, because admission looks at stops and sessions. What it
 * covers is only marked in the table `waiting`, and is then ended a page at a time. */
#pragma once

#include "store/engine/database.h"

#define STOPPED_MESSAGE "An administrator, or an alert of theirs, stopped this action."

/* Ends a page of what is marked; or all of it, where no gateway will sweep. Returns whether more is left. */
bool sweep_marked(struct database *database);
/* Ends one action as stopped, if it is a pending call or a workflow. */
void sweep_stop_action(struct database *database, const char *id, const char *message);
