/* What a model reads of an action. Each function leaves the open map of a tool's result in `result`. */
#pragma once

#include "rpc/writer.h"

void results_write_action(const value_t *action, struct writer *result, struct writer *meta);
/* `part` is what `artifact.read` gives from `offset`. */
void results_write_part(const value_t *part, int64_t offset, struct writer *result);
void results_write_failure(const char *message, struct writer *result);
