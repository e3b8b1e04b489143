/* Signing a JSON Web Token with RS256. */
#pragma once

#include "rpc/value.h"

/* `order` holds `claims`, `lifetime` in seconds, and perhaps `key_id`. `key` is an RSA private key in PEM. */
int jwt_sign(const value_t *order, struct span key, int64_t now_seconds, struct buffer *out,
             struct error *error);
