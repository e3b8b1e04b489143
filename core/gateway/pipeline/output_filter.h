/* A capability's `output` function and output schema. They get what has been screened, and what they give
 * back is screened again. */
#pragma once

#include "gateway/action.h"

/* Fills action->shaped, or withholds the output. `done` is called at once where there is nothing to do. */
void shaping_apply(struct action *action, void (*done)(struct action *action));
