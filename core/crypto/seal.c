#include "crypto/seal.h"

#include "base/memory.h"
#include "base/reader.h"

#include <openssl/evp.h>
#include <string.h>

#define FORMAT "\1"
#define TAG_SIZE 16

/* Each AES key is used once. */
static const unsigned char nonce[12];

static void free_key(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
}

static void free_cipher(EVP_CIPHER_CTX **cipher)
{
    EVP_CIPHER_CTX_free(*cipher);
}

struct digest seal_public_key(const struct digest *master)
{
    struct digest public_key = {0};
    AUTO(free_key)
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, master->bytes, DIGEST_SIZE);
    crypto_require(key && EVP_PKEY_get_raw_public_key(key, public_key.bytes, &(size_t){DIGEST_SIZE}));
    return public_key;
}

void seal_prefix(const struct digest *public_key, struct buffer *out)
{
    buffer_add(out, span_of(FORMAT));
    buffer_append(out, public_key->bytes, SEAL_PREFIX_SIZE - 1);
}

/* `keys` holds the one-time public key and the master's. One of them is `theirs`. */
static bool agree(const struct digest *ours, const struct digest *theirs, const struct digest keys[2],
                  struct digest *key)
{
    struct digest shared;
    AUTO(free_key)
    EVP_PKEY *own = EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, ours->bytes, DIGEST_SIZE);
    AUTO(free_key)
    EVP_PKEY *peer = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, theirs->bytes, DIGEST_SIZE);
    EVP_PKEY_CTX *exchange = own && peer ? EVP_PKEY_CTX_new(own, NULL) : NULL;
    bool agreed = exchange && EVP_PKEY_derive_init(exchange) > 0 &&
                  EVP_PKEY_derive_set_peer(exchange, peer) > 0 &&
                  EVP_PKEY_derive(exchange, shared.bytes, &(size_t){DIGEST_SIZE}) > 0;
    EVP_PKEY_CTX_free(exchange);
    if (agreed)
        *key = crypto_mac(&shared, (struct span){(const char *)keys, 2 * sizeof *keys});
    explicit_bzero(&shared, sizeof shared);
    return agreed;
}

/* Leaves the result after the end of `out`, without counting it. */
static bool run_cipher(EVP_CIPHER_CTX *cipher, bool encrypts, const struct digest *key, const char *label,
                       struct span input, struct buffer *out)
{
    int size;
    unsigned char *into = (unsigned char *)buffer_reserve(out, input.size + TAG_SIZE);
    return cipher && EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key->bytes, nonce, encrypts) &&
           EVP_CipherUpdate(cipher, NULL, &size, (const unsigned char *)label, (int)strlen(label)) &&
           EVP_CipherUpdate(cipher, into, &size, (const unsigned char *)input.data, (int)input.size);
}

/* These two wipe the key. */
static void encipher(struct digest *key, const char *label, struct span plain, struct buffer *out)
{
    unsigned char tag[TAG_SIZE];
    AUTO(free_cipher) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    crypto_require(run_cipher(cipher, true, key, label, plain, out) &&
                   EVP_CipherFinal_ex(cipher, tag, &(int){0}) &&
                   EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, tag));
    out->size += plain.size;
    buffer_append(out, tag, sizeof tag);
    explicit_bzero(key, sizeof *key);
}

static bool decipher(struct digest *key, const char *label, struct span sealed, struct buffer *out)
{
    unsigned char unused[TAG_SIZE];
    AUTO(free_cipher) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    struct span ciphertext = reader_take(&sealed, sealed.size < TAG_SIZE ? 0 : sealed.size - TAG_SIZE);
    bool opened = sealed.size == TAG_SIZE && run_cipher(cipher, false, key, label, ciphertext, out) &&
                  EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, (void *)sealed.data) &&
                  EVP_CipherFinal_ex(cipher, unused, &(int){0}) > 0;
    explicit_bzero(key, sizeof *key);
    out->size += opened ? ciphertext.size : 0;
    return opened;
}

void seal(const struct digest *public_key, const char *label, struct span plain, struct buffer *out)
{
    struct digest one_time = crypto_random_key(), keys[] = {seal_public_key(&one_time), *public_key}, key;
    seal_prefix(public_key, out);
    buffer_add(out, digest_span(&keys[0]));
    crypto_require(agree(&one_time, public_key, keys, &key));
    explicit_bzero(&one_time, sizeof one_time);
    encipher(&key, label, plain, out);
}

bool seal_open(const struct digest *master, const char *label, struct span sealed, struct buffer *out)
{
    struct digest keys[] = {{{0}}, seal_public_key(master)}, key;
    AUTO_BUFFER prefix = {0};
    seal_prefix(&keys[1], &prefix);
    return span_equal(reader_take(&sealed, SEAL_PREFIX_SIZE), buffer_span(&prefix)) &&
           digest_from(&keys[0], reader_take(&sealed, DIGEST_SIZE)) && agree(master, &keys[0], keys, &key) &&
           decipher(&key, label, sealed, out);
}

void seal_with(const struct digest *secret, const char *label, struct span plain, struct buffer *out)
{
    struct digest salt = crypto_random_key(), key = crypto_mac(secret, digest_span(&salt));
    buffer_add(out, digest_span(&salt));
    encipher(&key, label, plain, out);
}

bool seal_open_with(const struct digest *secret, const char *label, struct span sealed, struct buffer *out)
{
    struct digest key = crypto_mac(secret, reader_take(&sealed, DIGEST_SIZE));
    return decipher(&key, label, sealed, out);
}

char *seal_label_of_secret(const char *environment, const char *name)
{
    return string_format("secret %s %s", environment, name);
}

char *seal_label_of_lease(const char *action, int64_t number)
{
    return string_format("lease %s %lld", action, (long long)number);
}
