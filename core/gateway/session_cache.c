#include "gateway/session_cache.h"

#include "base/memory.h"

#include <stdio.h>

#define PLACES 1024

struct session_cache {
    struct place {
        char session[NAME_SIZE];
        struct cached_session state;
    } places[PLACES];
};

static struct place *place_of(struct gateway *gateway, const char *session)
{
    if (!gateway->session_cache)
        gateway->session_cache = memory_new(sizeof *gateway->session_cache);
    return &gateway->session_cache->places[span_hash(span_of(session)) % PLACES];
}

void session_cache_get(struct gateway *gateway, const char *session, struct cached_session *copy)
{
    const struct place *place = place_of(gateway, session);
    cached_session_free(copy);
    if (strcmp(place->session, session) == 0)
        *copy = (struct cached_session){string_copy(place->state.labels), string_copy(place->state.grants)};
}

void session_cache_put(struct gateway *gateway, const char *session, const struct session_state *state)
{
    if (!state)
        return;
    struct place *place = place_of(gateway, session);
    snprintf(place->session, sizeof place->session, "%s", session);
    cached_session_free(&place->state);
    place->state = (struct cached_session){string_copy(span_of(state->labels).data),
                                           string_copy(span_of(state->grants).data)};
}

void cached_session_put(const struct cached_session *cached, struct writer *writer)
{
    if (!cached->labels)
        return;
    put_map(writer, "standing");
    put_text(writer, "labels", cached->labels);
    put_text(writer, "grants", cached->grants);
    write_end(writer);
}

void cached_session_free(struct cached_session *cached)
{
    free(cached->labels);
    free(cached->grants);
    *cached = (struct cached_session){0};
}
