/* The checksums that tell a real number from one that only looks like it. Blanks and hyphens are passed over.
 */
#pragma once

#include "base/buffer.h"

/* `name` is "luhn" or "iban". */
bool checksum_holds(const char *name, struct span text);
