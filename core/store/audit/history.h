/* Reading what was recorded of an action. */
#pragma once

#include "rpc/writer.h"
#include "store/engine/database.h"

/* Another session's action does not exist. */
void history_read_action(struct database *database, const char *id, const char *session,
                         struct stored_action *stored);
/* Writes its decision, with its present status. Returns false, and writes nothing, if there is no such
 * action. */
bool history_write_summary(struct database *database, const char *id, struct writer *output);
/* Puts those of its screened payloads that `digests` names, unless they are erased. */
void history_put_payloads(struct database *database, const char *id, const value_t *digests,
                          struct writer *output);
