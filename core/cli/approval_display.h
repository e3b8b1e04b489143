/* Showing a person what they are asked to approve. Nothing that an agent wrote can drive the terminal, and
 * whatever was screened or cut is marked. */
#pragma once

#include "rpc/value.h"

/* `waiting` is an item of the store's `approvals.list`. */
void review_print(const value_t *waiting);
void review_print_asks(const value_t *asks);
/* What a job does, and what it may touch. */
void review_print_task(const value_t *job);
void review_print_scope(const value_t *job);
/* With the first so many of its files, and of the lines of its diff. */
void review_print_change(const value_t *change, size_t most);
