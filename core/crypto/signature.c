#include "crypto/signature.h"

#include "base/file.h"
#include "base/memory.h"

#include <openssl/evp.h>
#include <openssl/pem.h>
#include <string.h>

#define MAX_PEM_SIZE (64 * KIB)

static void free_key(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
}

static void free_context(EVP_MD_CTX **context)
{
    EVP_MD_CTX_free(*context);
}

static void free_stream(BIO **stream)
{
    BIO_free(*stream);
}

#define AUTO_KEY AUTO(free_key) EVP_PKEY
#define AUTO_STREAM AUTO(free_stream) BIO

static EVP_PKEY *key_of(const struct digest *bytes, bool is_secret)
{
    EVP_PKEY *key = (is_secret ? EVP_PKEY_new_raw_private_key : EVP_PKEY_new_raw_public_key)(
        EVP_PKEY_ED25519, NULL, bytes->bytes, DIGEST_SIZE);
    crypto_require(key);
    return key;
}

static bool bytes_of(const EVP_PKEY *key, bool is_secret, struct digest *bytes)
{
    return key && EVP_PKEY_get_id(key) == EVP_PKEY_ED25519 &&
           (is_secret ? EVP_PKEY_get_raw_private_key : EVP_PKEY_get_raw_public_key)(key, bytes->bytes,
                                                                                    &(size_t){DIGEST_SIZE});
}

struct digest signature_public_key(const struct digest *secret)
{
    AUTO_KEY *key = key_of(secret, true);
    struct digest public_key;
    crypto_require(bytes_of(key, false, &public_key));
    return public_key;
}

struct signature signature_make(const struct digest *secret, struct span text)
{
    AUTO_KEY *key = key_of(secret, true);
    AUTO(free_context) EVP_MD_CTX *context = EVP_MD_CTX_new();
    struct signature signature = {0};
    crypto_require(context && EVP_DigestSignInit(context, NULL, NULL, NULL, key) == 1 &&
                   EVP_DigestSign(context, (unsigned char *)&signature, &(size_t){sizeof signature},
                                  (const unsigned char *)text.data, text.size) == 1);
    return signature;
}

bool signature_holds(const struct digest *public_key, struct span text, const struct signature *signature)
{
    AUTO_KEY *key = key_of(public_key, false);
    AUTO(free_context) EVP_MD_CTX *context = EVP_MD_CTX_new();
    return context && EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1 &&
           EVP_DigestVerify(context, (const unsigned char *)signature, sizeof *signature,
                            (const unsigned char *)text.data, text.size) == 1;
}

static void write_pem(const struct digest *bytes, bool is_secret, struct buffer *pem)
{
    AUTO_KEY *key = key_of(bytes, is_secret);
    AUTO_STREAM *stream = BIO_new(BIO_s_secmem());
    char *text = NULL;
    crypto_require(stream && (is_secret ? PEM_write_bio_PrivateKey(stream, key, NULL, NULL, 0, NULL, NULL)
                                        : PEM_write_bio_PUBKEY(stream, key)));
    long size = BIO_get_mem_data(stream, &text);
    buffer_append(pem, text, (size_t)size);
}

void signature_write_secret(const struct digest *secret, struct buffer *pem)
{
    write_pem(secret, true, pem);
}

void signature_write_public(const struct digest *public_key, struct buffer *pem)
{
    write_pem(public_key, false, pem);
}

/* An empty passphrase keeps OpenSSL from asking for one. */
static char no_passphrase[] = "";

int signature_read_secret(const char *path, struct digest *secret, struct error *error)
{
    AUTO_BUFFER pem = {0};
    if (file_read(AT_FDCWD, path, MAX_PEM_SIZE, &pem, error) < 0)
        return -1;
    AUTO_STREAM *stream = BIO_new_mem_buf(buffer_text(&pem), (int)pem.size);
    AUTO_KEY *key = PEM_read_bio_PrivateKey(stream, NULL, NULL, no_passphrase);
    explicit_bzero(pem.data, pem.size);
    if (!bytes_of(key, true, secret))
        return error_set(
            error, "%s must be an unencrypted key, as `openssl genpkey -algorithm ed25519` writes it", path);
    return 0;
}

int signature_read_public(const char *path, struct public_keys *keys, struct error *error)
{
    AUTO_BUFFER pem = {0};
    if (file_read(AT_FDCWD, path, MAX_PEM_SIZE, &pem, error) < 0)
        return -1;
    AUTO_STREAM *stream = BIO_new_mem_buf(buffer_text(&pem), (int)pem.size);
    for (keys->count = 0; keys->count < SIGNATURE_MOST_KEYS; keys->count++) {
        AUTO_KEY *key = PEM_read_bio_PUBKEY(stream, NULL, NULL, no_passphrase);
        if (!bytes_of(key, false, &keys->keys[keys->count]))
            break;
    }
    return keys->count > 0 ? 0 : error_set(error, "%s holds no Ed25519 public key in PEM", path);
}

bool signature_knows(const struct public_keys *keys, const struct digest *public_key)
{
    for (size_t i = 0; i < keys->count; i++) {
        if (digest_equal(&keys->keys[i], digest_span(public_key)))
            return true;
    }
    return false;
}
