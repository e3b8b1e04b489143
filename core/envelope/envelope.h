/* The envelope: an admitted job, authenticated, expiring and usable once.
 *
 * The body is a msgpack map; docs/architecture.md lists its fields. The seal adds a sequence number and an
 * expiry, and a MAC covers all three. Each executor gets a key of its own and envelopes arrive in order, so
 * remembering the last number is enough to refuse a second use, across restarts too. */
#pragma once

#include "crypto/crypto.h"
#include "rpc/writer.h"

#define ENVELOPE_LIFETIME_MS 30000

struct envelope_key {
    struct digest secret;
    /* The last number sealed, or the last accepted. */
    int64_t sequence;
};

/* Times are on the steady clock, so setting the date changes nothing. */
void envelope_seal(struct envelope_key *key, struct span body, int64_t expires_ms, struct writer *sealed);

/* The attachment is what has come about since the job was admitted. The MAC covers it too. */
void envelope_seal_with(struct envelope_key *key, struct span body, struct span attachment,
                        int64_t expires_ms, struct writer *sealed);

/* Uses the envelope up and returns its body, which points into `sealed`. */
int envelope_verify(struct envelope_key *key, const value_t *sealed, int64_t now_ms, struct span *body,
                    struct error *error);
/* Of an envelope that has been verified. */
struct span envelope_attachment(const value_t *sealed);
