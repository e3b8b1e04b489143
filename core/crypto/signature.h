/* Ed25519 signatures. A key is its 32 raw bytes, and in a file it is PEM, as `openssl` reads it. */
#pragma once

#include "crypto/crypto.h"

#define SIGNATURE_MOST_KEYS 16

/* Its two halves, R and S. */
struct signature {
    struct digest halves[2];
};

struct public_keys {
    size_t count;
    struct digest keys[SIGNATURE_MOST_KEYS];
};

struct digest signature_public_key(const struct digest *secret);
struct signature signature_make(const struct digest *secret, struct span text);
bool signature_holds(const struct digest *public_key, struct span text, const struct signature *signature);

void signature_write_secret(const struct digest *secret, struct buffer *pem);
void signature_write_public(const struct digest *public_key, struct buffer *pem);
int signature_read_secret(const char *path, struct digest *secret, struct error *error);
/* The file may hold several. */
int signature_read_public(const char *path, struct public_keys *keys, struct error *error);
bool signature_knows(const struct public_keys *keys, const struct digest *public_key);
