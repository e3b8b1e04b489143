/* The names that admins give to what the store keeps. */
#pragma once

#include "rpc/value.h"
#include "store/database.h"

#define NAMES_MAX_SIZE 64

/* Returns the field, and fails the operation unless it is such a name. */
const char *names_check(struct database *database, const value_t *input, const char *key, size_t longest);
