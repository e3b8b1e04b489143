/* Erasing payloads. An action loses them together with their key, and a record of the erasure names it. */
#pragma once

#include "store/engine/database.h"

/* When the payloads of an action that is decided now fall due. */
int64_t retention_deadline(int64_t retain_ms);
/* Erases a page of what is due. `retain_ms` is for actions that have no deadline of their own, and 0 for
 * ever. Returns whether more may be due. */
bool retention_sweep(struct database *database, int64_t retain_ms);
