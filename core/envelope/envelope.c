#include "envelope/envelope.h"

#include <endian.h>

static struct digest authenticate(const struct digest *secret, int64_t sequence, int64_t expires_ms,
                                  struct span body, struct span attachment)
{
    /* The body's size fixes where the attachment starts. */
    uint64_t numbers[] = {htobe64((uint64_t)sequence), htobe64((uint64_t)expires_ms), htobe64(body.size)};
    struct crypto_mac *mac = crypto_mac_begin(secret);
    crypto_mac_add(mac, (struct span){(const char *)numbers, sizeof numbers});
    crypto_mac_add(mac, body);
    crypto_mac_add(mac, attachment);
    return crypto_mac_end(mac);
}

void envelope_seal(struct envelope_key *key, struct span body, int64_t expires_ms, struct writer *sealed)
{
    envelope_seal_with(key, body, span_of(""), expires_ms, sealed);
}

void envelope_seal_with(struct envelope_key *key, struct span body, struct span attachment,
                        int64_t expires_ms, struct writer *sealed)
{
    struct digest mac = authenticate(&key->secret, ++key->sequence, expires_ms, body, attachment);
    write_map(sealed);
    put_int(sealed, "sequence", key->sequence);
    put_int(sealed, "expires", expires_ms);
    put_binary(sealed, "body", body);
    if (attachment.size > 0)
        put_binary(sealed, "attachment", attachment);
    put_binary(sealed, "mac", digest_span(&mac));
    write_end(sealed);
}

struct span envelope_attachment(const value_t *sealed)
{
    return field_bytes(sealed, "attachment");
}

int envelope_verify(struct envelope_key *key, const value_t *sealed, int64_t now_ms, struct span *body,
                    struct error *error)
{
    int64_t sequence = field_int(sealed, "sequence", 0);
    int64_t expires_ms = field_int(sealed, "expires", 0);
    struct digest mac = authenticate(&key->secret, sequence, expires_ms, field_bytes(sealed, "body"),
                                     envelope_attachment(sealed));
    if (!digest_equal(&mac, field_bytes(sealed, "mac")))
        return error_set(error, "the envelope is not authentic");
    if (sequence <= key->sequence)
        return error_set(error, "the envelope has already been used");
    key->sequence = sequence;
    if (now_ms >= expires_ms)
        return error_set(error, "the envelope has expired");
    *body = field_bytes(sealed, "body");
    return 0;
}
