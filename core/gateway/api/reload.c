#include "gateway/api/reload.h"

#include "base/memory.h"
#include "gateway/jobs/network.h"
#include "gateway/workers/policy.h"

#define REPLAY_TIME_MS 500

struct adoption {
    struct gateway *gateway;
    struct revision *revision;
    int64_t ticket;
    struct writer record;
    struct writer replay;
    void (*in_force)(void);
};

static void end(struct adoption *adoption, const char *step, const char *failure)
{
    struct channel *monitor = adoption->gateway->monitor;
    if (failure) {
        AUTO_FREE char *reason = string_format("cannot %s: %s", step, failure);
        revision_release(adoption->revision);
        channel_fail(monitor, adoption->ticket, reason);
    } else {
        revision_activate(adoption->gateway, adoption->revision);
        outbound_review_all(adoption->gateway);
        adoption->in_force();
        channel_reply(monitor, adoption->ticket, writer_finish(&adoption->replay), NULL);
    }
    writer_free(&adoption->record);
    writer_free(&adoption->replay);
    free(adoption);
}

static void on_recorded(void *adoption, const value_t *output, const struct store_error *failure)
{
    (void)output;
    end(adoption, "record the revision", store_error_message(failure));
}

static void record(struct adoption *adoption)
{
    store_submit(adoption->gateway->store, STORE_POLICY_PUT, &adoption->record, on_recorded, adoption);
}

static void on_replayed(void *context, struct revision *revision, struct message *reply)
{
    (void)revision;
    struct adoption *adoption = context;
    write_map(&adoption->replay);
    if (reply->kind == MESSAGE_FAILURE)
        put_text(&adoption->replay, "problem", reply->name);
    put_all_fields(&adoption->replay, reply->body);
    record(adoption);
}

static void on_history(void *context, const value_t *page, const struct store_error *failure)
{
    struct adoption *adoption = context;
    if (failure) {
        end(adoption, "read the latest decisions", store_error_message(failure));
        return;
    }
    AUTO_WRITER question = {0};
    write_map(&question);
    put_fields(&question, page, "decisions", NULL);
    put_int(&question, "time_ms", REPLAY_TIME_MS);
    revision_ask(adoption->revision, "replay", writer_finish(&question), on_replayed, adoption);
}

void adoption_begin(struct gateway *gateway, struct message *offer, void (*in_force)(void))
{
    struct error error;
    struct adoption *adoption = memory_new(sizeof *adoption);
    *adoption =
        (struct adoption){gateway, revision_new(gateway, offer, &error), offer->id, .in_force = in_force};
    if (!adoption->revision || !field(offer->body, "evidence")) {
        end(adoption, "compile the redact rules", adoption->revision ? NULL : error.text);
        return;
    }
    write_map(&adoption->record);
    put_value(&adoption->record, "data", field(offer->body, "evidence"));
    put_fields(&adoption->record, offer->body, "bundle", NULL);
    AUTO_WRITER latest = {0};
    write_map(&latest);
    if (field_true(offer->body, "replays"))
        store_submit(gateway->store, STORE_DECISIONS, &latest, on_history, adoption);
    else
        record(adoption);
}
