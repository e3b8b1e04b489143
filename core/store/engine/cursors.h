/* Named numbers that say how far some work on the chain has come. */
#pragma once

#include "store/engine/database.h"

/* 0 before the first. */
int64_t cursor_get(struct database *database, const char *name);
void cursor_set(struct database *database, const char *name, int64_t value);
