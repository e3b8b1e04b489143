#include "crypto/certificate.h"

#include "base/memory.h"
#include "crypto/crypto.h"

#include <arpa/inet.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define DAY_SECONDS 86400L

static bool add_extension(X509 *certificate, X509 *issuer, int id, const char *value)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer ? issuer : certificate, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, id, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

static bool add_purpose(X509 *certificate, const struct certificate_order *order)
{
    if (!order->hosts)
        return add_extension(certificate, NULL, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
               add_extension(certificate, NULL, NID_key_usage, "critical,keyCertSign,cRLSign");
    AUTO_BUFFER names = {0};
    for (const char *const *host = order->hosts; *host; host++) {
        struct in6_addr address;
        bool is_address =
            inet_pton(AF_INET, *host, &address) == 1 || inet_pton(AF_INET6, *host, &address) == 1;
        buffer_format(&names, "%s%s:%s", names.size ? "," : "", is_address ? "IP" : "DNS", *host);
    }
    return add_extension(certificate, NULL, NID_subject_alt_name, buffer_text(&names)) &&
           add_extension(certificate, NULL, NID_basic_constraints, "critical,CA:FALSE") &&
           add_extension(certificate, NULL, NID_ext_key_usage, "serverAuth") &&
           (!order->issuer ||
            (add_extension(certificate, NULL, NID_key_usage, "critical,digitalSignature") &&
             add_extension(certificate, order->issuer, NID_authority_key_identifier, "keyid")));
}

static bool describe(X509 *certificate, const struct certificate_order *order)
{
    char serial[16];
    crypto_random_hex(serial, sizeof serial - 1);
    X509_NAME *subject = X509_get_subject_name(certificate);
    return X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), strtoull(serial, NULL, 16) | 1) &&
           X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_SECONDS) &&
           X509_gmtime_adj(X509_getm_notAfter(certificate), order->days * DAY_SECONDS) &&
           X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC, (const unsigned char *)order->subject, -1,
                                      -1, 0) &&
           X509_set_issuer_name(certificate,
                                order->issuer ? X509_get_subject_name(order->issuer) : subject) &&
           X509_set_pubkey(certificate, order->key) &&
           add_extension(certificate, NULL, NID_subject_key_identifier, "hash") &&
           add_purpose(certificate, order);
}

X509 *certificate_make(const struct certificate_order *order)
{
    X509 *made = X509_new();
    if (made && order->key && describe(made, order) &&
        X509_sign(made, order->issuer ? order->issuer_key : order->key, EVP_sha256()))
        return made;
    X509_free(made);
    return NULL;
}

void certificate_write(X509 *certificate, struct buffer *out)
{
    BIO *pem = BIO_new(BIO_s_mem());
    char *data = NULL;
    if (!pem || !PEM_write_bio_X509(pem, certificate))
        memory_exhausted();
    long size = BIO_get_mem_data(pem, &data);
    buffer_append(out, data, (size_t)size);
    BIO_free(pem);
}
