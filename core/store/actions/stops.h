/* The stop switch, as the operations that admit actions see it. */
#pragma once

#include "rpc/writer.h"
#include "store/engine/database.h"

/* Tells whether a stop holds for the agent, the session, or a session that this descends from. */
bool stops_cover(struct database *database, const char *agent, const char *session);
/* Throws the switch. For a session it writes the ids that it covers into the open array. Returns false if it
 * was thrown already. */
bool stops_add(struct database *database, const char *kind, const char *name, struct writer *sessions);
