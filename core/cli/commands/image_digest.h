/* The digest of an imported image: of its tree and its variables. docs/images.md gives the form. */
#pragma once

#include "base/error.h"
#include "crypto/crypto.h"

/* `folder` holds `root` and `env`. */
int image_digest(const char *folder, struct digest *digest, struct error *error);
