/* A capability's `output` function and output schema. They get what has been screened, and what they give
 * back is screened again. */
#pragma once

#include "gateway/action.h"

/* Fills `output.filtered`, or withholds the output. `done` is called at once where there is nothing to do. */
void output_filter_apply(struct action *action, action_fn *done);
