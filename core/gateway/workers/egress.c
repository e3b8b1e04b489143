#include "gateway/workers/egress.h"

#include "base/clock.h"
#include "base/memory.h"
#include "rpc/loop.h"

#define GRACE_MS (60 * SECOND_MS)

struct open_call {
    struct timer *deadline;
    channel_reply_fn *done;
    void *context;
};

void egress_use(struct gateway *gateway, struct message *offer)
{
    struct channel *lost = gateway->egress;
    gateway->egress_key = (struct envelope_key){0};
    digest_from(&gateway->egress_key.secret, field_bytes(offer->body, "key"));
    gateway->egress = channel_new(gateway->loop, fd_list_take(&offer->fds, 0), NULL, NULL, NULL);
    channel_free(lost);
}

void egress_report_stuck(void *context)
{
    struct gateway *gateway = context;
    channel_call(gateway->monitor, "egress_stuck", span_of(""), NULL, NULL, NULL);
}

void egress_begin_request(const char *job, struct writer *request)
{
    write_map(request);
    put_text(request, "action", job);
}

void egress_begin_open(struct gateway *gateway, struct span envelope, struct writer *request)
{
    write_map(request);
    write_text(request, "envelope");
    envelope_seal(&gateway->egress_key, envelope, clock_steady_ms() + ENVELOPE_LIFETIME_MS, request);
}

static void on_reply(void *context, struct message *reply)
{
    struct open_call *call = context;
    timer_free(call->deadline);
    call->done(call->context, reply);
    free(call);
}

void egress_call(struct gateway *gateway, const char *name, struct writer *request, int64_t expected_ms,
                 channel_reply_fn *done, void *context)
{
    if (!done) {
        channel_call(gateway->egress, name, writer_finish(request), NULL, NULL, NULL);
        return;
    }
    struct open_call *call = memory_new(sizeof *call);
    *call = (struct open_call){timer_new(gateway->loop, egress_report_stuck, gateway), done, context};
    timer_start(call->deadline, expected_ms + GRACE_MS);
    channel_call(gateway->egress, name, writer_finish(request), NULL, on_reply, call);
}
