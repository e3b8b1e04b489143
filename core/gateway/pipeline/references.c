#include "gateway/pipeline/references.h"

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

/* After an error the ids are unknown to the policy, which refuses them. */
static void on_found(void *context, struct buffer *output, const struct store_error *error)
{
    struct action *action = context;
    struct error ignored;
    if (!error)
        document_decode(&action->references, buffer_span(output), &ignored);
    if (value_count(&action->references.root) == 0)
        document_free(&action->references);
    action->next_stage(action);
}

void references_find(struct action *action, action_fn *done)
{
    AUTO_WRITER input = {0};
    size_t room = MOST_IDS;
    write_map(&input);
    put_text(&input, "session", action->caller.session);
    put_array(&input, "ids");
    write_ids(action->request.args, &room, &input);
    action->next_stage = done;
    if (room == MOST_IDS)
        done(action);
    else
        store_submit_encoded(action->gateway->store, STORE_REFERENCES, &input, on_found, action);
}
