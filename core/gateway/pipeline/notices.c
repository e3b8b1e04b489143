#include "gateway/pipeline/notices.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "gateway/pipeline/admission.h"
#include "gateway/pipeline/approval_terms.h"
#include "gateway/tasks/notifications.h"
#include "gateway/workers/policy.h"

#define MAX_NOTICED_SIZE 500
#define MOST_NOTICED_FILES 20
/* As many as a policy may have. */
#define MOST_NOTIFIERS 16

struct notifying {
    struct gateway *gateway;
    char *id;
    /* The position of its first notice among the action's. */
    size_t first;
};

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

static void begin_notice(struct action *action, const char *kind, struct writer *notice)
{
    AUTO_TALLY tally;
    screen_tally_begin_like(&tally, &action->tally);
    write_map(notice);
    put_text(notice, "kind", kind);
    put_text(notice, "id", action->id);
    caller_put(&action->caller, notice);
    put_noticed(&tally, &action->request.root, "capability", notice);
    put_fields(notice, action->decision, "effect", NULL);
    put_noticed(&tally, action->decision, "target", notice);
    put_noticed(&tally, &action->request.root, "intent", notice);
    put_int(notice, "time", action->received_wall_ms / SECOND_MS);
}

static void put_pending(struct action *action, struct writer *notice)
{
    const char *change = action_change_id(action);
    const value_t *files =
        field(field(field(&action->references.root, change ? change : ""), "change"), "files");
    put_fields(notice, action->decision, "asks", NULL);
    put_int(notice, "expires", asking_expiry(action) / SECOND_MS);
    put_int(notice, "file_count", (int64_t)value_count(files));
    put_array(notice, "files");
    for (size_t i = 0; i < value_count(files) && i < MOST_NOTICED_FILES; i++)
        write_noticed(&action->tally, field(value_at(files, i), "path"), notice);
}

static void on_stored(void *context, const value_t *output, const struct store_error *failure)
{
    (void)output;
    struct notifying *notifying = context;
    if (failure)
        log_line("warning: nobody is told of the action %s: %s", notifying->id, store_error_message(failure));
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
        log_line("warning: nobody is told of the action %s: %s", notifying->id, reply->name);
        on_stored(notifying, NULL, NULL);
        return;
    }
    for (size_t i = 0; i < value_count(problems); i++)
        log_line("warning: a notifier failed for the action %s: %s", notifying->id,
                 value_bytes(value_at(problems, i)).data);
    AUTO_WRITER input = {0};
    write_map(&input);
    put_text(&input, "id", notifying->id);
    put_int(&input, "first", (int64_t)notifying->first);
    put_array(&input, "orders");
    for (size_t i = 0; i < value_count(planned); i++)
        write_order(notifying->id, notifying->first + i, value_at(planned, i), revision, &input);
    store_submit(notifying->gateway->store, STORE_NOTICES_PUT, &input, on_stored, notifying);
}

static void plan(const struct action *action, size_t first, struct writer *notice)
{
    struct notifying *notifying = memory_new(sizeof *notifying);
    *notifying = (struct notifying){action->gateway, string_copy(action->id), first};
    revision_ask_in_turn(action->gateway, action->caller.agent, "notices", notice, on_planned, notifying);
}

void notifying_of_pending(struct action *action)
{
    AUTO_WRITER notice = {0};
    if (!field_true(action->decision, "notifies"))
        return;
    begin_notice(action, "approval", &notice);
    put_pending(action, &notice);
    plan(action, 0, &notice);
}

void notifying_of_alert(struct action *action, const value_t *alert, size_t number)
{
    AUTO_WRITER notice = {0};
    begin_notice(action, "alert", &notice);
    put_text(&notice, "code", action->ending.code);
    put_fields(&notice, alert, "alert", "on", "count", "per", "stop", "notify", NULL);
    plan(action, (number + 1) * MOST_NOTIFIERS, &notice);
}
