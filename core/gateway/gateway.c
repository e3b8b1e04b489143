#include "gateway/gateway.h"
#include <stdio.h>

void caller_put(const struct caller *caller, struct writer *writer)
{
    put_text(writer, "agent", caller->agent);
    put_text(writer, "team", caller->team);
    put_text(writer, "environment", caller->environment);
    put_text(writer, "session", caller->session);
    put_text(writer, "family", *caller->family ? caller->family : NULL);
    put_text(writer, "on_behalf_of", *caller->on_behalf_of ? caller->on_behalf_of : NULL);
}

struct caller caller_of(const value_t *map)
{
    struct caller caller;
    snprintf(caller.agent, NAME_SIZE, "%s", field_bytes(map, "agent").data);
    snprintf(caller.team, NAME_SIZE, "%s", field_bytes(map, "team").data);
    snprintf(caller.environment, NAME_SIZE, "%s", field_bytes(map, "environment").data);
    snprintf(caller.session, NAME_SIZE, "%s", field_bytes(map, "session").data);
    snprintf(caller.family, NAME_SIZE, "%s", field_bytes(map, "family").data);
    snprintf(caller.on_behalf_of, NAME_SIZE, "%s", field_bytes(map, "on_behalf_of").data);
    return caller;
}

void asker_relay(void *context, const value_t *output, const struct store_error *failure)
{
    struct asker *asker = context;
    if (!output) {
        asker->refuse(asker, REFUSAL_UNAVAILABLE, store_error_message(failure));
        return;
    }
    AUTO_WRITER result = {0};
    write_value(&result, output);
    asker->answer(asker, writer_finish(&result));
}

void gateway_egress_is_stuck(void *context)
{
    struct gateway *gateway = context;
    channel_call(gateway->monitor, "egress_stuck", span_of(""), NULL, NULL, NULL);
}

void gateway_note(struct gateway *gateway, const char *kind, struct writer *data, store_done_fn *done,
                  void *context)
{
    AUTO_WRITER note = {0};
    write_map(&note);
    put_text(&note, "kind", kind);
    put_encoded(&note, "data", writer_finish(data));
    store_submit(gateway->store, STORE_NOTE, &note, done, context);
}
