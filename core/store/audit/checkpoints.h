/* The stored checkpoints. Each begins where the one before it ends. */
#pragma once

#include "evidence/checkpoint.h"
#include "store/engine/database.h"

/* Finds the first that reaches this record. */
bool checkpoints_find(struct database *database, int64_t seq, struct checkpoint *checkpoint);
/* The last record that is signed, or 0. */
int64_t checkpoints_reach(struct database *database);
/* The hashes of its records, which the caller frees. */
struct digest *checkpoints_leaves(struct database *database, const struct checkpoint *checkpoint);
