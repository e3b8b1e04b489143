#include "gateway/jobs/credentials.h"

#include "base/log.h"
#include "base/memory.h"
#include "gateway/jobs/network.h"
#include "gateway/tasks/revocations.h"
#include "gateway/workers/egress.h"
#include "gateway/workers/secrets.h"

struct leasing {
    void (*done)(struct action *action);
    struct document envelope;
    /* Egress's latest answer to `mint`, which covers all leases so far; and where the next goes. */
    struct document minted;
    struct document answer;
    struct mask *mask;
    size_t revocations_under_way;
};

void leasing_free(struct leasing *leasing)
{
    if (!leasing)
        return;
    document_free(&leasing->envelope);
    document_free(&leasing->minted);
    document_free(&leasing->answer);
    mask_free(leasing->mask);
    free(leasing);
}

static const value_t *terms_at(const struct leasing *leasing, size_t position)
{
    return value_at(field(&leasing->envelope.root, "leases"), position);
}

/* A revocation is a job of its own at egress. It holds no secret, so it is stored as it is. */
static void write_order(const struct action *action, size_t position, struct writer *order)
{
    const value_t *terms = terms_at(action->leasing, position);
    AUTO_FREE char *id = string_format("%s/%zu", action->id, position);
    write_map(order);
    put_text(order, "action", id);
    put_fields(order, &action->leasing->envelope.root, "environment", "hosts", "authorities", NULL);
    put_map(order, "revokes");
    put_text(order, "action", action->id);
    put_int(order, "position", (int64_t)position);
    write_end(order);
    put_array(order, "leases");
    write_map(order);
    put_map(order, "recipe");
    put_fields(order, field(terms, "recipe"), "revoke", "revoke_needs", NULL);
}

static void put_screened(struct action *action, struct writer *data, const char *key, const value_t *value)
{
    AUTO_TALLY tally;
    screen_tally_begin_like(&tally, &action->tally);
    if (!value)
        return;
    write_text(data, key);
    screen_value(&tally, value, data);
}

static void put_lease(struct action *action, size_t position, const value_t *minted, struct writer *input)
{
    const value_t *terms = terms_at(action->leasing, position), *recipe = field(terms, "recipe"),
                  *use = field(terms, "use");
    const value_t *report = &action->leasing->minted.root;
    AUTO_WRITER order = {0};
    if (field(minted, "sealed")) {
        write_order(action, position, &order);
        put_binary(input, "order", writer_finish(&order));
        put_fields(input, minted, "sealed", NULL);
    }
    put_map(input, "data");
    put_text(input, "agent", action->caller.agent);
    put_value(input, "credential", field(use, "name"));
    put_text(input, "status", field_true(minted, "minted") ? "minted" : "failed");
    put_fields(input, terms, "provider", "hosts", NULL);
    put_value(input, "inject", field(field(terms, "inject"), "style"));
    put_screened(action, input, "scope",
                 field(recipe, "scope") ? field(recipe, "scope") : field(use, "scope"));
    put_screened(action, input, "audience", field(recipe, "audience"));
    put_screened(action, input, "target", field(action->decision, "target"));
    put_fields(input, use, "ttl", NULL);
    put_fields(input, minted, "lifetime", NULL);
    if (!field_true(minted, "minted")) {
        put_screened(action, input, "failure", field(report, "failure"));
        put_screened(action, input, "detail", field(report, "detail"));
    }
    write_end(input);
}

static void deny(struct action *action, const char *name, const char *reason)
{
    if (!action->ending.status)
        action_end_as(action, "denied", "credential_unavailable",
                      "%s%s could not be obtained, so nothing ran: %s.",
                      name ? "The credential " : "A credential", name ? name : "", reason);
}

static void mint_next(struct action *action);

static void on_recorded(void *context, const value_t *output, const struct store_error *failure)
{
    (void)output;
    struct action *action = context;
    if (failure) {
        log_line("cannot record a lease, so the call is denied: %s", store_error_message(failure));
        deny(action, NULL, "its lease could not be recorded");
    }
    if (field_true(&action->leasing->minted.root, "has_more"))
        mint_next(action);
    else
        action->leasing->done(action);
}

static void mask_deliveries(struct action *action, const value_t *masks)
{
    struct leasing *leasing = action->leasing;
    if (value_count(masks) > 0)
        action->tally.mask = leasing->mask = mask_new(MASK_FROM_AGENT);
    for (size_t i = 0; i < value_count(masks); i++)
        mask_add(leasing->mask, field_text_or(value_at(masks, i), "name", ""),
                 field_bytes(value_at(masks, i), "value"));
}

static void on_minted(struct action *action, const char *failure)
{
    const value_t *report = &action->leasing->answer.root, *leases = field(report, "leases");
    size_t count = value_count(leases);
    if (failure || count == 0 || !terms_at(action->leasing, count - 1)) {
        deny(action, NULL, "egress has ended");
        action->leasing->done(action);
        return;
    }
    document_free(&action->leasing->minted);
    document_copy(&action->leasing->minted, report);
    if (field(report, "failure"))
        deny(action, field_text(field(terms_at(action->leasing, count - 1), "use"), "name"),
             field_bytes(report, "failure").data);
    mask_deliveries(action, field(report, "masks"));
    AUTO_WRITER input = {0};
    write_map(&input);
    put_text(&input, "id", action->id);
    put_int(&input, "position", (int64_t)count - 1);
    put_lease(action, count - 1, value_at(leases, count - 1), &input);
    store_submit(action->gateway->store, STORE_LEASE_PUT, &input, on_recorded, action);
}

/* One at a time, so that each is on record before the next exists, and none is begun for a cancelled job. */
static void mint_next(struct action *action)
{
    document_free(&action->leasing->answer);
    if (action->ending.status || action->cancellation)
        action->leasing->done(action);
    else
        outbound_mint(action, &action->leasing->answer, on_minted);
}

static void on_supplied(void *context, const char *failure)
{
    struct action *action = context;
    if (failure)
        deny(action, NULL, failure);
    mint_next(action);
}

void leasing_begin(struct action *action, void (*done)(struct action *action))
{
    action->leasing = memory_new(sizeof *action->leasing);
    action->leasing->done = done;
    writer_decode(&action->envelope, &action->leasing->envelope);
    supply_start(action->gateway, &action->leasing->envelope.root, span_of(""), on_supplied, action);
}

static void on_revocation_tried(void *context, bool has_failed)
{
    struct action *action = context;
    if (has_failed)
        revocation_watch(action->gateway);
    if (--action->leasing->revocations_under_way == 0)
        action->leasing->done(action);
}

void leasing_end(struct action *action, void (*done)(struct action *action))
{
    struct leasing *leasing = action->leasing;
    const value_t *leases = field(&leasing->minted.root, "leases");
    leasing->done = done;
    leasing->revocations_under_way = 1;
    for (size_t i = 0; i < value_count(leases) && terms_at(leasing, i); i++) {
        AUTO_WRITER order = {0};
        if (!field(value_at(leases, i), "sealed"))
            continue;
        write_order(action, i, &order);
        leasing->revocations_under_way++;
        errand_start(action->gateway, writer_finish(&order), field_bytes(value_at(leases, i), "sealed"),
                     on_revocation_tried, action);
    }
    on_revocation_tried(action, false);
}
