/* The authority that vouches for inspected hosts inside sandboxes. Its key is made at start, is never
 * written anywhere, and ends with the process. */
#pragma once

#include "base/buffer.h"

#include <openssl/ssl.h>

struct authority;

struct authority *authority_new(struct error *error);
struct span authority_pem(const struct authority *authority);
/* `host` is a name, or an address as in a URL. Returns NULL on failure. */
X509 *authority_certify(const struct authority *authority, const char *host);
/* A server session that shows such a certificate, and speaks HTTP/1.1. */
SSL *authority_session(const struct authority *authority, X509 *certificate);
