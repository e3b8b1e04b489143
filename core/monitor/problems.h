/* What is wrong with a policy, for its author. */
#pragma once

#include "rpc/writer.h"

/* Writes an array of a load's problems, each with the `source` of its line added. */
void problems_write(const value_t *bundle, const value_t *problems, struct writer *writer);
/* Appends such an array as text, in the form that editors know: "file:line: message". */
void problems_format(const value_t *problems, struct buffer *text);
