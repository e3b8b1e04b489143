#include "crypto/jwt.h"

#include "crypto/base64.h"
#include "crypto/crypto.h"
#include "rpc/json.h"

#include <openssl/err.h>
#include <openssl/pem.h>

/* For an issuer whose clock is behind. */
#define BACKDATING_SECONDS 60

static void add_encoded(struct buffer *out, struct span bytes)
{
    AUTO_BUFFER standard = {0};
    base64_encode(&standard, bytes);
    base64_for_urls(out, buffer_span(&standard));
}

static void add_part(struct buffer *out, struct writer *part)
{
    AUTO_DOCUMENT decoded = {0};
    AUTO_BUFFER json = {0};
    writer_decode(part, &decoded);
    json_from_value(&decoded.root, &json);
    add_encoded(out, buffer_span(&json));
}

static int add_signature(struct buffer *token, struct span pem, struct error *error)
{
    BIO *input = BIO_new_mem_buf(pem.data, (int)pem.size);
    EVP_PKEY *key = input ? PEM_read_bio_PrivateKey(input, NULL, NULL, (void *)"") : NULL;
    EVP_MD_CTX *signer = EVP_MD_CTX_new();
    size_t size = key ? (size_t)EVP_PKEY_get_size(key) : 0;
    AUTO_BUFFER signature = {0};
    bool is_signed = key && signer && EVP_PKEY_is_a(key, "RSA") &&
                     EVP_DigestSignInit(signer, NULL, EVP_sha256(), NULL, key) > 0 &&
                     EVP_DigestSign(signer, (unsigned char *)buffer_reserve(&signature, size), &size,
                                    (const unsigned char *)token->data, token->size) > 0;
    EVP_MD_CTX_free(signer);
    EVP_PKEY_free(key);
    BIO_free(input);
    ERR_clear_error();
    if (!is_signed)
        return error_set(error, "it is not an RSA private key in PEM with no passphrase");
    buffer_add(token, span_of("."));
    add_encoded(token, (struct span){signature.data, size});
    return 0;
}

int jwt_sign(const value_t *order, struct span key, int64_t now_seconds, struct buffer *out,
             struct error *error)
{
    AUTO_WRITER header = {0};
    AUTO_WRITER claims = {0};
    char id[33];
    crypto_random_hex(id, sizeof id - 1);
    write_map(&header);
    put_text(&header, "alg", "RS256");
    put_text(&header, "typ", "JWT");
    put_text(&header, "kid", field_text(order, "key_id"));
    write_map(&claims);
    put_all_fields(&claims, field(order, "claims"));
    put_int(&claims, "iat", now_seconds - BACKDATING_SECONDS);
    put_int(&claims, "exp", now_seconds + field_int(order, "lifetime", 0));
    put_text(&claims, "jti", id);
    add_part(out, &header);
    buffer_add(out, span_of("."));
    add_part(out, &claims);
    return add_signature(out, key, error);
}
