#include "gateway/asking.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "gateway/delivery.h"
#include "gateway/records.h"
#include "gateway/revision.h"

#define MAX_NOTICED_SIZE 500
#define MOST_NOTICED_FILES 20

struct notifying {
    struct gateway *gateway;
    char *id;
};

/* All that decides what the call does. The revision is not in it, so an unrelated reload changes nothing. */
static struct digest binding_of(const struct action *action)
{
    AUTO_WRITER bound = {0};
    write_map(&bound);
    caller_put(&action->caller, &bound);
    put_fields(&bound, &action->request.root, "capability", "args", NULL);
    put_fields(&bound, action->decision, "effect", "target", "job", "workspaces", "hosts", "leases",
               "deliveries", "change_digest", NULL);
    return crypto_hash(writer_finish(&bound));
}

static int64_t expiry_of(const struct action *action)
{
    return action->received_wall_ms +
           (int64_t)(value_number(field(action->decision, "expires"), 0) * SECOND_MS);
}

void asking_put_pending(const struct action *action, struct writer *admission)
{
    AUTO_WRITER call = {0};
    AUTO_WRITER subject = {0};
    write_map(&call);
    put_fields(&call, &action->request.root, "capability", "args", "key", "intent", NULL);
    put_int(&call, "asked_at", action->received_wall_ms / SECOND_MS);
    write_map(&subject);
    put_text(&subject, "session", action->caller.session);
    put_fields(&subject, &action->request.root, "capability", NULL);
    put_fields(&subject, action->decision, "target", NULL);
    struct digest subject_hash = crypto_hash(writer_finish(&subject)), binding = binding_of(action);

    put_map(admission, "pending");
    put_binary(admission, "call", writer_finish(&call));
    put_int(admission, "expires", expiry_of(action));
    put_map(admission, "terms");
    put_map(admission, "caller");
    caller_put(&action->caller, admission);
    write_end(admission);
    put_binary(admission, "subject", digest_span(&subject_hash));
    put_binary(admission, "digest", digest_span(&binding));
    put_fields(admission, action->decision, "asks", NULL);
    put_text(admission, "change", action_change_id(action));
    put_text(admission, "code", action->ending.code);
    put_text(admission, "message", action->ending.message);
    write_end(admission);
    write_end(admission);
}

void asking_write_admission(const struct action *action, struct writer *admission)
{
    struct digest binding = binding_of(action);
    write_map(admission);
    put_text(admission, "id", action->id);
    if (action->ending.status) {
        put_map(admission, "ending");
        put_text(admission, "status", action->ending.status);
        put_text(admission, "code", action->ending.code);
        put_text(admission, "message", action->ending.message);
        return;
    }
    caller_put(&action->caller, admission);
    put_binary(admission, "digest", digest_span(&binding));
    put_fields(admission, action->decision, "asks", "quotas", NULL);
    put_map(admission, "data");
    put_text(admission, "agent", action->caller.agent);
    put_fields(admission, &action->request.root, "capability", NULL);
    put_text(admission, "revision", action->revision);
    put_fields(admission, action->decision, "rules", NULL);
    records_put_walls(action, admission);
}

/* It leaves for another system, so it is screened, cut, and stripped of whatever could mislead a reader. */
static void write_noticed(struct screen_tally *tally, const value_t *text, struct writer *notice)
{
    AUTO_BUFFER screened = {0};
    AUTO_BUFFER shown = {0};
    struct error ignored;
    bool is_clean = screen_text(tally, value_bytes(text), &screened, &ignored) == 0;
    struct span start =
        is_clean ? span_slice(buffer_span(&screened), 0, MAX_NOTICED_SIZE) : span_of("[WITHHELD]");
    utf8_escape(&shown, span_slice(start, 0, utf8_whole_prefix(start)), false);
    buffer_add(&shown, span_of(is_clean && start.size < screened.size ? " [cut]" : ""));
    write_string(notice, buffer_span(&shown));
}

static void put_noticed(struct screen_tally *tally, const value_t *map, const char *key,
                        struct writer *notice)
{
    if (!field(map, key))
        return;
    write_text(notice, key);
    write_noticed(tally, field(map, key), notice);
}

static void write_notice(struct action *action, struct writer *notice)
{
    const char *change = action_change_id(action);
    const value_t *files =
        field(field(field(&action->references.root, change ? change : ""), "change"), "files");
    write_map(notice);
    put_text(notice, "id", action->id);
    caller_put(&action->caller, notice);
    put_fields(notice, &action->request.root, "capability", NULL);
    put_fields(notice, action->decision, "effect", "asks", NULL);
    put_noticed(&action->tally, action->decision, "target", notice);
    put_noticed(&action->tally, &action->request.root, "intent", notice);
    put_int(notice, "time", action->received_wall_ms / SECOND_MS);
    put_int(notice, "expires", expiry_of(action) / SECOND_MS);
    put_int(notice, "file_count", (int64_t)value_count(files));
    put_array(notice, "files");
    for (size_t i = 0; i < value_count(files) && i < MOST_NOTICED_FILES; i++)
        write_noticed(&action->tally, field(value_at(files, i), "path"), notice);
}

static void on_stored(void *context, const value_t *output, const char *failure)
{
    (void)output;
    struct notifying *notifying = context;
    if (failure)
        log_line("warning: nobody is told of the pending action %s: %s", notifying->id, failure);
    delivery_look(notifying->gateway);
    free(notifying->id);
    free(notifying);
}

static void write_order(const char *id, size_t position, const value_t *planned,
                        const struct revision *revision, struct writer *orders)
{
    AUTO_WRITER order = {0};
    AUTO_FREE char *name = string_format("%s/notice/%zu", id, position);
    write_map(&order);
    put_text(&order, "action", name);
    put_fields(&order, planned, "environment", "hosts", "leases", NULL);
    records_put_authorities(field(planned, "hosts"), &revision->authorities.root, &order);
    put_map(&order, "notifies");
    put_text(&order, "action", id);
    put_int(&order, "position", (int64_t)position);
    put_fields(&order, planned, "notifier", NULL);
    write_binary(orders, writer_finish(&order));
}

static void on_planned(void *context, struct revision *revision, struct message *reply)
{
    struct notifying *notifying = context;
    const value_t *planned = field(reply->body, "planned"), *problems = field(reply->body, "problems");
    if (reply->kind == MESSAGE_FAILURE) {
        on_stored(notifying, NULL, reply->name);
        return;
    }
    for (size_t i = 0; i < value_count(problems); i++)
        log_line("warning: a notifier failed for the pending action %s: %s", notifying->id,
                 value_bytes(value_at(problems, i)).data);
    AUTO_WRITER input = {0};
    write_map(&input);
    put_text(&input, "id", notifying->id);
    put_array(&input, "orders");
    for (size_t i = 0; i < value_count(planned); i++)
        write_order(notifying->id, i, value_at(planned, i), revision, &input);
    store_submit(notifying->gateway->store, "notices.put", &input, on_stored, notifying);
}

void asking_notify(struct action *action)
{
    if (!field_true(action->decision, "notifies"))
        return;
    AUTO_WRITER notice = {0};
    struct notifying *notifying = memory_new(sizeof *notifying);
    *notifying = (struct notifying){action->gateway, string_copy(action->id)};
    write_notice(action, &notice);
    revision_ask_in_turn(action->gateway, action->caller.agent, "notices", &notice, on_planned, notifying);
}
