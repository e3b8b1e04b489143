/* The evidence of a decision: the record in the chain, and the payload from which it can be replayed. */
#pragma once

#include "gateway/action.h"

/* It screens. It leaves the map of `record` open. */
void decision_record_write(const struct action *action, struct writer *record, struct writer *request);
