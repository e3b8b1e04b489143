/* The stop switch, as the operations that admit actions see it. */
#pragma once

#include "rpc/writer.h"
#include "store/database.h"

/* Puts `stopped`, a sentence for the agent, if a stop holds for the input's `agent` or `session`. */
bool stops_refuse(struct database *database, const value_t *input, struct writer *output);
