/* Making X.509 certificates that strict verifiers accept. */
#pragma once

#include "base/buffer.h"

#include <openssl/x509.h>

struct certificate_order {
    const char *subject;
    /* Names and addresses, ending with NULL. With no list, the certificate is an authority's. */
    const char *const *hosts;
    long days;
    EVP_PKEY *key;
    /* NULL for a certificate that signs itself. */
    X509 *issuer;
    EVP_PKEY *issuer_key;
};

/* Returns NULL on failure. */
X509 *certificate_make(const struct certificate_order *order);
/* Appends it as PEM. */
void certificate_write(X509 *certificate, struct buffer *out);
