/* Sealing to the master key. Sealing needs only its public half, so `lunette secret set` and egress can seal,
 * and only the monitor can open.
 *
 * A sealed value is a format byte (1), the first 8 bytes of the public key, a one-time X25519 key, and the
 * AES-256-GCM ciphertext with its tag. The AES key is the HMAC-SHA-256 of both public keys under the shared
 * secret. The label is authenticated, so that a value cannot be moved to another name. */
#pragma once

#include "crypto/crypto.h"

#define SEAL_PREFIX_SIZE 9

/* A master key is any 32 random bytes. */
struct digest seal_public_key(const struct digest *master);
/* Appends the bytes with which everything sealed to this key starts. */
void seal_prefix(const struct digest *public_key, struct buffer *out);
void seal(const struct digest *public_key, const char *label, struct span plain, struct buffer *out);
/* Returns false, and appends nothing, unless it is intact and for this key and label. */
bool seal_open(const struct digest *master, const char *label, struct span sealed, struct buffer *out);

/* The same under a secret key: a random salt, then the ciphertext and its tag. The AES key is the salt's
 * HMAC. */
void seal_with(const struct digest *secret, const char *label, struct span plain, struct buffer *out);
bool seal_open_with(const struct digest *secret, const char *label, struct span sealed, struct buffer *out);

/* The caller frees these. */
char *seal_label_of_secret(const char *environment, const char *name);
char *seal_label_of_lease(const char *action, int64_t number);
