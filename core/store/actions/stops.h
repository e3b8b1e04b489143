/* The stop switch, as the operations that admit actions see it. */
#pragma once

#include "rpc/writer.h"
#include "store/engine/database.h"

/* Puts `stopped`, a sentence for the agent, if a stop holds for the input's `agent`, its `session`, or one
 * that this descends from. */
bool stops_refuse(struct database *database, const value_t *input, struct writer *output);
/* Throws the switch. For a session it writes the ids that it covers into the open array. Returns false if it
 * was thrown already. */
bool stops_add(struct database *database, const char *kind, const char *name, struct writer *sessions);
