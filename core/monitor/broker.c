#include "monitor/broker.h"

#include "base/clock.h"
#include "base/memory.h"
#include "crypto/jwt.h"
#include "crypto/seal.h"
#include "monitor/state.h"

#include <string.h>
#include <sys/stat.h>

struct handover {
    struct broker *broker;
    int64_t ticket;
};

/* Only for a moment: the store is the gateway's. */
static int open_store(const char *state, struct store_file **database, struct error *error)
{
    AUTO_FREE char *folder = string_format("%s/" STATE_STORE, state);
    mode_t mask = umask(077);
    *database = store_file_open(folder, STORE_READ_WRITE, error);
    int result = *database ? 0 : -1;
    umask(mask);
    return result;
}

int broker_open(struct broker *broker, const char *state, const char *given_file, struct error *error)
{
    AUTO_STORE_FILE database = NULL;
    return open_store(state, &database, error) < 0
               ? -1
               : keyring_open(&broker->keyring, state, given_file, database, error);
}

void broker_rekey(struct broker *broker, const struct message *request)
{
    AUTO_STORE_FILE database = NULL;
    AUTO_WRITER reply = {0};
    struct error error;
    int64_t count =
        open_store(broker->keyring.state, &database, &error) < 0
            ? -1
            : keyring_rotate(&broker->keyring, database, field_text(request->body, "actor"), &error);
    write_map(&reply);
    put_int(&reply, "sealed", count);
    if (count < 0)
        channel_fail(*broker->gateway, request->id, error.text);
    else
        channel_reply(*broker->gateway, request->id, writer_finish(&reply), NULL);
}

struct hearing {
    const struct keyring *keyring;
    const value_t *envelope;
    const value_t *sealed;
};

static int open_secret(const struct hearing *hearing, const char *name, struct buffer *plain,
                       struct error *error)
{
    const char *environment = field_text_or(hearing->envelope, "environment", "");
    AUTO_FREE char *label = seal_label_of_secret(environment, name);
    for (size_t i = 0; i < value_count(hearing->sealed); i++) {
        if (!field_is(value_at(hearing->sealed, i), "name", name))
            continue;
        return keyring_unseal(hearing->keyring, label, field_bytes(value_at(hearing->sealed, i), "sealed"),
                              plain)
                   ? 0
                   : error_set(error, "the stored secret %s is damaged, and must be set again", name);
    }
    return error_set(error, "the secret %s is not set for the environment %s", name, environment);
}

static void wipe(struct buffer *buffer)
{
    if (buffer->data)
        explicit_bzero(buffer->data, buffer->capacity);
    buffer_free(buffer);
}

static int put_secrets(const struct hearing *hearing, const value_t *names, struct writer *supply,
                       struct error *error)
{
    put_map(supply, "secrets");
    for (size_t i = 0; i < value_count(names); i++) {
        AUTO(wipe) struct buffer plain = {0};
        if (open_secret(hearing, value_bytes(value_at(names, i)).data, &plain, error) < 0)
            return -1;
        put_binary(supply, value_bytes(value_at(names, i)).data, buffer_span(&plain));
    }
    write_end(supply);
    return 0;
}

/* A signing key never leaves the monitor. */
static int put_tokens(const struct hearing *hearing, const value_t *orders, struct writer *supply,
                      struct error *error)
{
    put_array(supply, "tokens");
    for (size_t i = 0; i < value_count(orders); i++) {
        const char *name = field_text_or(value_at(orders, i), "key", "");
        AUTO(wipe) struct buffer key = {0};
        AUTO_BUFFER token = {0};
        if (open_secret(hearing, name, &key, error) < 0)
            return -1;
        if (jwt_sign(value_at(orders, i), buffer_span(&key), clock_wall_ms() / SECOND_MS, &token, error) < 0)
            return error_wrap(error, "the secret %s", name);
        write_string(supply, buffer_span(&token));
    }
    write_end(supply);
    return 0;
}

/* It came from an issuer, so it is passed on without being read. */
static int put_taken(const struct hearing *hearing, struct span sealed, struct writer *supply,
                     struct error *error)
{
    const value_t *revokes = field(hearing->envelope, "revokes");
    AUTO_FREE char *label =
        seal_label_of_lease(field_text_or(revokes, "action", ""), field_int(revokes, "position", 0));
    AUTO(wipe) struct buffer plain = {0};
    if (!keyring_unseal(hearing->keyring, label, sealed, &plain))
        return error_set(error, "the lease is damaged, or sealed to a master key that is missing");
    put_binary(supply, "taken", buffer_span(&plain));
    return 0;
}

static int write_supply(struct broker *broker, const value_t *request, struct writer *supply,
                        struct error *error)
{
    AUTO_DOCUMENT envelope = {0};
    struct span body;
    if (envelope_verify(&broker->key, field(request, "envelope"), clock_steady_ms(), &body, error) < 0 ||
        document_decode(&envelope, body, error) < 0)
        return -1;
    struct hearing hearing = {&broker->keyring, &envelope.root, field(request, "sealed")};
    const value_t *leases = field(&envelope.root, "leases");
    bool revokes = field(&envelope.root, "revokes") != NULL;
    write_map(supply);
    put_fields(supply, &envelope.root, "action", NULL);
    put_binary(supply, "public_key", digest_span(&broker->keyring.public_key));
    put_array(supply, "leases");
    for (size_t i = 0; i < value_count(leases); i++) {
        const value_t *needs = value_at(leases, i);
        write_map(supply);
        if (put_secrets(&hearing, field(needs, "secrets"), supply, error) < 0 ||
            put_tokens(&hearing, field(needs, "tokens"), supply, error) < 0 ||
            (revokes && put_taken(&hearing, field_bytes(request, "taken"), supply, error) < 0))
            return -1;
        write_end(supply);
    }
    return broker->egress->is_ready ? 0 : error_set(error, "egress is being restarted");
}

static void on_handed_over(void *context, struct message *reply)
{
    struct handover *handover = context;
    struct channel *gateway = *handover->broker->gateway;
    if (gateway && reply->kind == MESSAGE_REPLY)
        channel_reply(gateway, handover->ticket, span_of(""), NULL);
    else if (gateway)
        channel_fail(gateway, handover->ticket, "egress has ended");
    free(handover);
}

void broker_lease(struct broker *broker, const struct message *request)
{
    struct writer supply = {0};
    struct error error;
    if (write_supply(broker, request->body, &supply, &error) < 0) {
        channel_fail(*broker->gateway, request->id, error.text);
    } else {
        struct handover *handover = memory_new(sizeof *handover);
        *handover = (struct handover){broker, request->id};
        channel_call(broker->egress->channel, "supply", writer_finish(&supply), NULL, on_handed_over,
                     handover);
    }
    wipe(&supply.bytes);
}
