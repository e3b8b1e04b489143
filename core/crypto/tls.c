#include "crypto/tls.h"

#include "crypto/crypto.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

#define DAY_SECONDS 86400L
#define CERTIFICATE_DAYS 3650

int tls_error(struct error *error, const char *context)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return error_set(error, "%s: %s", context, reason ? reason : "unknown cause");
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (context) {
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
        SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
        SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
        SSL_CTX_set_num_tickets(context, 0);
    }
    return context;
}

static void free_bio(BIO **bio)
{
    BIO_free(*bio);
}

static bool use_certificates(SSL_CTX *context, struct span pem)
{
    AUTO(free_bio) BIO *input = BIO_new_mem_buf(pem.data, (int)pem.size);
    X509 *certificate = PEM_read_bio_X509(input, NULL, NULL, NULL);
    bool used = certificate && SSL_CTX_use_certificate(context, certificate) == 1;
    X509_free(certificate);
    while (used && (certificate = PEM_read_bio_X509(input, NULL, NULL, NULL)))
        used = SSL_CTX_add0_chain_cert(context, certificate) == 1;
    if (used)
        ERR_clear_error();
    return used;
}

static bool use_key(SSL_CTX *context, struct span pem)
{
    AUTO(free_bio) BIO *input = BIO_new_mem_buf(pem.data, (int)pem.size);
    /* An empty passphrase keeps the library from asking a terminal for one. */
    EVP_PKEY *key = PEM_read_bio_PrivateKey(input, NULL, NULL, (void *)"");
    bool used = key && SSL_CTX_use_PrivateKey(context, key) == 1 && SSL_CTX_check_private_key(context) == 1;
    EVP_PKEY_free(key);
    return used;
}

SSL_CTX *tls_server_context(struct span certificate, struct span key, struct error *error)
{
    SSL_CTX *context = new_context(TLS_server_method());
    if (!context || !use_certificates(context, certificate))
        tls_error(error, "the TLS certificate is not usable PEM");
    else if (!use_key(context, key))
        tls_error(error, "the TLS key is not the certificate's, in PEM with no passphrase");
    else
        return context;
    SSL_CTX_free(context);
    return NULL;
}

static bool is_address(const char *host)
{
    struct in6_addr address;
    return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

SSL *tls_client_session(const char *ca_file, const char *host, struct error *error)
{
    SSL_CTX *context = new_context(TLS_client_method());
    bool trusts = context && (ca_file ? SSL_CTX_load_verify_file(context, ca_file)
                                      : SSL_CTX_set_default_verify_paths(context));
    SSL *session = trusts ? SSL_new(context) : NULL;
    SSL_CTX_free(context);
    if (session && SSL_set1_host(session, host) &&
        (is_address(host) || SSL_set_tlsext_host_name(session, host))) {
        SSL_set_verify(session, SSL_VERIFY_PEER, NULL);
        return session;
    }
    SSL_free(session);
    tls_error(error, trusts ? "set up TLS" : "read the certificates in LUNETTE_CA");
    return NULL;
}

static bool add_extension(X509 *certificate, int id, const char *value)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, certificate, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, id, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

static bool describe(X509 *certificate, EVP_PKEY *key, const char *const *hosts)
{
    AUTO_BUFFER names = {0};
    for (; *hosts; hosts++)
        buffer_format(&names, "%s%s:%s", names.size ? "," : "", is_address(*hosts) ? "IP" : "DNS", *hosts);
    char serial[16];
    crypto_random_hex(serial, sizeof serial - 1);
    X509_NAME *subject = X509_get_subject_name(certificate);
    return X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), strtoull(serial, NULL, 16) | 1) &&
           X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_SECONDS) &&
           X509_gmtime_adj(X509_getm_notAfter(certificate), CERTIFICATE_DAYS * DAY_SECONDS) &&
           X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC, (const unsigned char *)"Lunette", -1, -1,
                                      0) &&
           X509_set_issuer_name(certificate, subject) && X509_set_pubkey(certificate, key) &&
           add_extension(certificate, NID_subject_alt_name, buffer_text(&names)) &&
           add_extension(certificate, NID_basic_constraints, "critical,CA:FALSE") &&
           add_extension(certificate, NID_ext_key_usage, "serverAuth");
}

static void drain(BIO *memory, struct buffer *out)
{
    char *data = NULL;
    long size = BIO_get_mem_data(memory, &data);
    buffer_append(out, data, (size_t)size);
}

int tls_make_certificate(const char *const *hosts, struct buffer *certificate, struct buffer *key,
                         struct error *error)
{
    AUTO(free_bio) BIO *certificate_pem = BIO_new(BIO_s_mem());
    AUTO(free_bio) BIO *key_pem = BIO_new(BIO_s_secmem());
    EVP_PKEY *pair = EVP_EC_gen("P-256");
    X509 *made = X509_new();
    bool done = certificate_pem && key_pem && pair && made && describe(made, pair, hosts) &&
                X509_sign(made, pair, EVP_sha256()) && PEM_write_bio_X509(certificate_pem, made) &&
                PEM_write_bio_PrivateKey(key_pem, pair, NULL, NULL, 0, NULL, NULL);
    X509_free(made);
    EVP_PKEY_free(pair);
    if (!done)
        return tls_error(error, "make a TLS certificate");
    drain(certificate_pem, certificate);
    drain(key_pem, key);
    return 0;
}
