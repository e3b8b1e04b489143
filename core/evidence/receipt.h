/* Checking one action's receipt, with nothing but the public key. docs/audit.md gives the format. */
#pragma once

#include "evidence/checkpoint.h"

#define RECEIPT_FORMAT 1

/* Writes what the receipt proves, in the form of the store's `show`. */
int receipt_verify(const value_t *receipt, const struct public_keys *trusted, struct writer *shown,
                   struct error *error);
