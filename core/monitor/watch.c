#include "monitor/watch.h"

#include "base/memory.h"
#include "crypto/crypto.h"
#include "monitor/bundle.h"
#include "rpc/loop.h"

#define LOOK_INTERVAL_MS 250

struct watch {
    const char *folder;
    struct timer *timer;
    struct digest reported;
    struct digest seen;
    void (*changed)(void *context);
    void *context;
};

static struct digest digest_of(const value_t *bundle)
{
    AUTO_WRITER bytes = {0};
    write_value(&bytes, bundle);
    return crypto_hash(writer_finish(&bytes));
}

/* A folder that cannot be read is a state like any other, which the reload then reports. */
static struct digest look_at(const char *folder)
{
    AUTO_DOCUMENT bundle = {0};
    struct error error;
    return bundle_read(folder, &bundle, &error) == 0 ? digest_of(&bundle.root)
                                                     : crypto_hash(span_of(error.text));
}

static void look(void *context)
{
    struct watch *watch = context;
    struct digest now = look_at(watch->folder);
    if (digest_equal(&now, digest_span(&watch->seen)) && !digest_equal(&now, digest_span(&watch->reported))) {
        watch->reported = now;
        watch->changed(watch->context);
    }
    watch->seen = now;
    timer_start(watch->timer, LOOK_INTERVAL_MS);
}

void watch_start(struct event_base *loop, const char *folder, const value_t *start,
                 void (*changed)(void *context), void *context)
{
    struct watch *watch = memory_new(sizeof *watch);
    struct digest first = start ? digest_of(start) : look_at(folder);
    *watch = (struct watch){folder, timer_new(loop, look, watch), first, first, changed, context};
    timer_start(watch->timer, LOOK_INTERVAL_MS);
}
