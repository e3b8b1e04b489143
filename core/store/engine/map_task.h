/* The task that runs one of the operations of store/engine/operations.h. */
#pragma once

#include "store/engine/task.h"

/* Runs an operation to its end on the calling thread, and takes the writer's bytes over. `result` may be
 * NULL. */
int operation_run_now(struct database *database, enum store_operation operation, struct writer *input,
                      struct document *result, struct error *error);
