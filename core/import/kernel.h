/* A microVM's kernel and initramfs, from a Debian package. */
#pragma once

#include "base/error.h"

/* Writes `kernel` and `initramfs` into `folder`, and uses `scratch` meanwhile. */
int kernel_prepare(const char *package, const char *init, int scratch, int folder, struct error *error);
