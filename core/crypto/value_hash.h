/* Hashing a decoded msgpack value. */
#pragma once

#include "crypto/crypto.h"
#include "rpc/value.h"

/* The SHA-256 of its shortest encoding, with keys in the order that it has them. */
struct digest value_hash(const value_t *value);
