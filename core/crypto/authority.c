#include "crypto/authority.h"

#include "base/memory.h"
#include "base/reader.h"
#include "crypto/certificate.h"
#include "crypto/tls.h"

#define AUTHORITY_DAYS 3650
/* Longer than any job. */
#define HOST_DAYS 7

struct authority {
    EVP_PKEY *key;
    X509 *certificate;
    struct buffer pem;
    /* One key serves every host. */
    EVP_PKEY *host_key;
    SSL_CTX *context;
};

static int choose_protocol(SSL *session, const unsigned char **chosen, unsigned char *chosen_size,
                           const unsigned char *offered, unsigned offered_size, void *unused)
{
    (void)session;
    (void)unused;
    struct span rest = {(const char *)offered, offered_size}, name;
    while (reader_counted(&rest, 1, &name)) {
        if (span_equal(name, span_of("http/1.1")) || span_equal(name, span_of("http/1.0"))) {
            *chosen = (const unsigned char *)name.data;
            *chosen_size = (unsigned char)name.size;
            return SSL_TLSEXT_ERR_OK;
        }
    }
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

struct authority *authority_new(struct error *error)
{
    struct authority *authority = memory_new(sizeof *authority);
    authority->key = EVP_EC_gen("P-256");
    authority->host_key = EVP_EC_gen("P-256");
    authority->context = tls_relay_context(TLS_server_method());
    authority->certificate = certificate_make(&(struct certificate_order){
        .subject = "Lunette egress", .days = AUTHORITY_DAYS, .key = authority->key});
    if (!authority->host_key || !authority->context || !authority->certificate) {
        tls_error(error, "make the authority for inspected hosts");
        return NULL;
    }
    certificate_write(authority->certificate, &authority->pem);
    /* This hop never leaves the machine, so it takes the cheapest sound cipher. */
    SSL_CTX_set_options(authority->context, SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_ciphersuites(authority->context,
                             "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
    SSL_CTX_set_alpn_select_cb(authority->context, choose_protocol, NULL);
    return authority;
}

struct span authority_pem(const struct authority *authority)
{
    return buffer_span(&authority->pem);
}

X509 *authority_certify(const struct authority *authority, const char *host)
{
    struct span rest = span_of(host);
    reader_skip(&rest, "[");
    AUTO_FREE char *bare = span_copy(reader_until(&rest, "]"));
    return certificate_make(&(struct certificate_order){"Inspected by Lunette", (const char *[]){bare, NULL},
                                                        HOST_DAYS, authority->host_key,
                                                        authority->certificate, authority->key});
}

SSL *authority_session(const struct authority *authority, X509 *certificate)
{
    SSL *session = SSL_new(authority->context);
    if (!session || !SSL_use_cert_and_key(session, certificate, authority->host_key, NULL, 1))
        memory_exhausted();
    SSL_set_accept_state(session);
    return session;
}
