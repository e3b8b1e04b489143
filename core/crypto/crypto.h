/* All cryptography but TLS. A failure of the library ends the process: no caller could go on safely. */
#pragma once

#include "base/buffer.h"

#define DIGEST_SIZE 32

/* A SHA-256 digest, an HMAC-SHA-256 or a key for one. */
struct digest {
    unsigned char bytes[DIGEST_SIZE];
};

struct digest_text {
    char text[2 * DIGEST_SIZE + 1];
};

struct crypto_hasher;
struct crypto_mac;

/* Loads the algorithms. A process calls this before it confines itself or starts a thread. */
void crypto_start(void);

/* Ends the process unless the library succeeded. */
void crypto_require(bool succeeded);

struct digest crypto_hash(struct span data);
struct digest crypto_mac(const struct digest *key, struct span data);

/* For a key of any size. */
struct digest crypto_mac_with(struct span key, struct span data);

/* For data that arrives in parts. The end frees the state. */
struct crypto_hasher *crypto_hash_begin(void);
void crypto_hash_add(struct crypto_hasher *hasher, struct span data);
struct digest crypto_hash_end(struct crypto_hasher *hasher);
struct crypto_mac *crypto_mac_begin(const struct digest *key);
void crypto_mac_add(struct crypto_mac *mac, struct span data);
struct digest crypto_mac_end(struct crypto_mac *mac);

struct digest crypto_random_key(void);
/* Writes `digits` (at most 64) random hexadecimal digits and a terminator. */
void crypto_random_hex(char *out, size_t digits);

/* Compares in constant time. */
bool digest_equal(const struct digest *digest, struct span other);
/* Returns false if `bytes` has the wrong size. */
bool digest_from(struct digest *digest, struct span bytes);
/* Reads 64 hexadecimal digits, and nothing else. */
bool digest_parse(struct digest *digest, struct span digits);
struct span digest_span(const struct digest *digest);
struct digest_text digest_hex(const struct digest *digest);
