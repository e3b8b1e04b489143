#include "gateway/pipeline/references.h"

#include <string.h>

#define MOST_IDS 32

static void write_ids(const value_t *value, size_t *room, struct writer *ids)
{
    struct span text = value_bytes(value);
    if (*room > 0 && text.size == ACTION_ID_SIZE && strspn(text.data, "0123456789abcdef") == text.size) {
        write_value(ids, value);
        --*room;
    }
    for (size_t i = 0; i < value_count(value); i++)
        write_ids(value_at(value, i), room, ids);
}

/* After a failure the ids are unknown to the policy, which refuses them. */
static void on_found(void *context, const value_t *output, const struct store_error *failure)
{
    struct action *action = context;
    if (!failure && value_count(output) > 0)
        document_copy(&action->references, output);
    action->next_stage(action);
}

void references_find(struct action *action, void (*done)(struct action *action))
{
    AUTO_WRITER input = {0};
    size_t room = MOST_IDS;
    write_map(&input);
    put_text(&input, "session", action->caller.session);
    put_array(&input, "ids");
    write_ids(field(&action->request.root, "args"), &room, &input);
    action->next_stage = done;
    if (room == MOST_IDS)
        done(action);
    else
        store_submit(action->gateway->store, STORE_REFERENCES, &input, on_found, action);
}

static void on_loaded(void *context, struct stored_change *change, const struct store_error *failure)
{
    struct action *action = context;
    struct error error;
    /* The keeper holds it against the envelope's digest. */
    if (!failure)
        action->change_fd = sealed_file_create("the change", buffer_span(&change->bytes), &error);
    if (action->change_fd < 0)
        action_end_as(action, "failed", "sandbox_error", "The job could not start: %s.",
                      failure ? failure->message : error.text);
    action->next_stage(action);
}

void references_load_change(struct action *action, void (*done)(struct action *action))
{
    if (!action_change_id(action)) {
        done(action);
        return;
    }

    action->next_stage = done;
    store_read_change(action->gateway->store, action_change_id(action), -1, on_loaded, action);
}
