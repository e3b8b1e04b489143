/* The operations that look after the store as a whole. */
#include "store/engine/operations.h"

#include "store/audit/checkpoints.h"
#include "store/audit/evidence.h"
#include "store/audit/index.h"
#include "store/audit/retention.h"
#include "store/engine/space.h"

void operation_maintain(struct database *database, const value_t *input, struct writer *output)
{
    bool has_more = retention_sweep(database, field_int(input, "retain_ms", 0));
    put_bool(output, "has_more", index_extend(database, evidence_head(database)) || has_more);
}

void operation_condition(struct database *database, const value_t *input, struct writer *output)
{
    (void)input;
    put_int(output, "head", evidence_head(database));
    put_int(output, "signed", checkpoints_reach(database));
    put_int(output, "bytes", space_used(database));
    put_text(output, "full", space_problem(database));
}
