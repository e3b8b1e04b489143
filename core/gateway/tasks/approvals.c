#include "gateway/tasks/approvals.h"

#include "base/clock.h"
#include "gateway/api/rollback.h"
#include "gateway/pipeline/waiters.h"
#include "rpc/loop.h"

/* Also the longest that a change of the clock goes unnoticed. */
#define LONGEST_SLEEP_MS (60 * SECOND_MS)
#define RETRY_MS 250

static void on_swept(void *context, const value_t *output, const struct store_error *failure)
{
    struct gateway *gateway = context;
    const value_t *approved = field(output, "approved");
    int64_t next = field_int(output, "next_expiry", 0), sleep_ms = next - clock_wall_ms() + 1;
    for (size_t i = 0; i < value_count(approved) && !gateway->stopping; i++)
        entrances_resume(gateway, value_at(approved, i));
    if (!failure)
        waiting_wake(gateway, NULL);
    if (field_true(output, "has_more"))
        approval_sweep_soon(gateway);
    else if (failure || value_count(approved) > 0)
        timer_start(gateway->sweep, RETRY_MS);
    else if (next)
        timer_start(gateway->sweep, sleep_ms < 0                  ? 0
                                    : sleep_ms < LONGEST_SLEEP_MS ? sleep_ms
                                                                  : LONGEST_SLEEP_MS);
}

static void sweep(void *context)
{
    struct gateway *gateway = context;
    AUTO_WRITER input = {0};
    write_map(&input);
    store_submit(gateway->store, STORE_APPROVALS_SWEEP, &input, on_swept, gateway);
}

void approval_sweep_soon(struct gateway *gateway)
{
    if (!gateway->sweep)
        gateway->sweep = timer_new(gateway->loop, sweep, gateway);
    timer_start(gateway->sweep, 0);
}
