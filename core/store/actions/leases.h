/* What the other operations need of leases. */
#pragma once

#include "rpc/writer.h"
#include "store/engine/database.h"

/* Puts `leases`: each one's record, with the state of its revocation. */
void leases_put_of_action(struct database *database, int64_t action, struct writer *output);
/* Tells whether more may be minted, given how many are not revoked. */
bool leases_have_room(struct database *database);
