/* Hashing a decoded msgpack value. */
#pragma once

#include "crypto/crypto.h"
#include "rpc/value.h"

/* The SHA-256 of its shortest encoding, with keys in the order that it has them. */
struct digest value_hash(const value_t *value);
/* Maps are equal only with their keys in the same order, as the policy worker writes them. */
bool value_equal(const value_t *left, const value_t *right);
