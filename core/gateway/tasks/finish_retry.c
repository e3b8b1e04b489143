#include "gateway/tasks/finish_retry.h"

#include "base/memory.h"
#include "gateway/tasks/revocations.h"
#include "rpc/loop.h"

#define RETRY_MS 1000

struct abandoned {
    struct store *store;
    struct timer *retry;
    char *id;
};

static void on_tried(void *context, const value_t *output, const struct store_error *failure)
{
    (void)output;
    struct abandoned *action = context;
    if (failure) {
        timer_start(action->retry, RETRY_MS);
        return;
    }
    timer_free(action->retry);
    free(action->id);
    free(action);
}

static void try_again(void *context)
{
    struct abandoned *action = context;
    AUTO_WRITER input = {0};
    write_map(&input);
    put_text(&input, "id", action->id);
    store_submit(action->store, STORE_ABANDON, &input, on_tried, action);
}

void abandon_action(struct gateway *gateway, const char *id)
{
    revocation_watch(gateway);
    struct abandoned *action = memory_new(sizeof *action);
    *action =
        (struct abandoned){gateway->store, timer_new(gateway->loop, try_again, action), string_copy(id)};
    timer_start(action->retry, RETRY_MS);
}
