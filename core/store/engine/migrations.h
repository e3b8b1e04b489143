/* The schema, as numbered steps. A released step never changes; a new one is added at the end. */
#pragma once

#include "store/engine/database.h"

/* Applies the missing steps if `may_write`; otherwise only checks that none is missing. */
void migrations_apply(struct database *database, bool may_write);
