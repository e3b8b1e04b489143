/* The bound on the store's size. New work stops short of it and of a full disk, so that what is under way can
 * still be recorded, and payloads can still be erased. */
#pragma once

#include "store/engine/database.h"

/* In bytes. */
int64_t space_used(struct database *database);
/* What is free on the disk, where a transaction is written before it is anywhere else. */
int64_t space_for_log(struct database *database);
/* Measures anew. Returns why there is no room, or NULL. */
const char *space_problem(struct database *database);
/* Fails the operation if there is none. */
bool space_require(struct database *database);
/* Notes bytes that were written, so that the space is measured again before it runs out. */
void space_spend(struct database *database, size_t written);
