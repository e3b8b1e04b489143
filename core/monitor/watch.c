#include "monitor/watch.h"

#include "base/memory.h"
#include "crypto/value_hash.h"
#include "monitor/background.h"
#include "monitor/bundle.h"
#include "rpc/loop.h"

#define LOOK_INTERVAL_MS 250

struct snapshot {
    struct digest whole;
    struct digest revision;
};

struct watch {
    struct event_base *loop;
    const char *directory;
    struct timer *timer;
    struct snapshot reported;
    struct snapshot seen;
    watch_changed_fn *changed;
    void *context;
    /* The background writes it. */
    struct snapshot latest;
};

static struct snapshot snapshot_of(const value_t *bundle)
{
    return (struct snapshot){value_hash(bundle), crypto_hash(field_bytes(bundle, "revision"))};
}

/* A directory that cannot be read is a state like any other, which the reload then reports. */
static struct snapshot look_at(const char *directory)
{
    AUTO_DOCUMENT bundle = {0};
    struct error error;
    return bundle_read(directory, &bundle, &error) == 0 ? snapshot_of(&bundle.root)
                                                        : (struct snapshot){crypto_hash(span_of(error.text))};
}

static void take_snapshot(void *context)
{
    struct watch *watch = context;
    watch->latest = look_at(watch->directory);
}

static void compare(void *context)
{
    struct watch *watch = context;
    struct snapshot now = watch->latest;
    if (digest_equal(&now.whole, digest_span(&watch->seen.whole)) &&
        !digest_equal(&now.whole, digest_span(&watch->reported.whole))) {
        watch->changed(watch->context, !digest_equal(&now.revision, digest_span(&watch->reported.revision)));
        watch->reported = now;
    }
    watch->seen = now;
    timer_start(watch->timer, LOOK_INTERVAL_MS);
}

static void look(void *context)
{
    struct watch *watch = context;
    background_run(watch->loop, take_snapshot, compare, watch);
}

void watch_start(struct event_base *loop, const char *directory, const value_t *start,
                 watch_changed_fn *changed, void *context)
{
    struct watch *watch = memory_new(sizeof *watch);
    struct snapshot first = start ? snapshot_of(start) : look_at(directory);
    *watch = (struct watch){loop, directory, timer_new(loop, look, watch), first, first, changed, context};
    timer_start(watch->timer, LOOK_INTERVAL_MS);
}
