#include "monitor/watch.h"

#include "base/memory.h"
#include "crypto/value_hash.h"
#include "monitor/bundle.h"
#include "rpc/loop.h"

#define LOOK_INTERVAL_MS 250

struct sight {
    struct digest whole;
    struct digest revision;
};

struct watch {
    const char *folder;
    struct timer *timer;
    struct sight reported;
    struct sight seen;
    watch_changed_fn *changed;
    void *context;
};

static struct sight sight_of(const value_t *bundle)
{
    return (struct sight){value_hash(bundle), crypto_hash(field_bytes(bundle, "revision"))};
}

/* A folder that cannot be read is a state like any other, which the reload then reports. */
static struct sight look_at(const char *folder)
{
    AUTO_DOCUMENT bundle = {0};
    struct error error;
    return bundle_read(folder, &bundle, &error) == 0 ? sight_of(&bundle.root)
                                                     : (struct sight){crypto_hash(span_of(error.text))};
}

static void look(void *context)
{
    struct watch *watch = context;
    struct sight now = look_at(watch->folder);
    if (digest_equal(&now.whole, digest_span(&watch->seen.whole)) &&
        !digest_equal(&now.whole, digest_span(&watch->reported.whole))) {
        watch->changed(watch->context, !digest_equal(&now.revision, digest_span(&watch->reported.revision)));
        watch->reported = now;
    }
    watch->seen = now;
    timer_start(watch->timer, LOOK_INTERVAL_MS);
}

void watch_start(struct event_base *loop, const char *folder, const value_t *start, watch_changed_fn *changed,
                 void *context)
{
    struct watch *watch = memory_new(sizeof *watch);
    struct sight first = start ? sight_of(start) : look_at(folder);
    *watch = (struct watch){folder, timer_new(loop, look, watch), first, first, changed, context};
    timer_start(watch->timer, LOOK_INTERVAL_MS);
}
