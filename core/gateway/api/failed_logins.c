#include "gateway/api/failed_logins.h"

#include "base/clock.h"
#include "rpc/loop.h"

#define WINDOW_MS (60 * SECOND_MS)
#define MOST_IN_WINDOW 10

static void record(struct gateway *gateway, const char *way, const char *peer, int64_t count)
{
    AUTO_WRITER data = {0};
    write_map(&data);
    put_text(&data, "way", way);
    put_text(&data, "peer", peer);
    put_int(&data, "count", count);
    gateway_note(gateway, "login_failed", &data, NULL, NULL);
}

void failed_logins_flush(struct gateway *gateway)
{
    if (gateway->failed_logins.count > MOST_IN_WINDOW)
        record(gateway, NULL, NULL, gateway->failed_logins.count - MOST_IN_WINDOW);
    gateway->failed_logins.count = 0;
}

static void on_window_over(void *gateway)
{
    failed_logins_flush(gateway);
}

void failed_logins_note(struct gateway *gateway, const char *way, const char *peer)
{
    if (!gateway->failed_logins.window)
        gateway->failed_logins.window = timer_new(gateway->loop, on_window_over, gateway);
    timer_ensure(gateway->failed_logins.window, WINDOW_MS);
    if (++gateway->failed_logins.count <= MOST_IN_WINDOW)
        record(gateway, way, peer, 1);
}
