/* What a reload adds, removes and changes. */
#pragma once

#include "rpc/writer.h"

/* Compares two manifests, and puts the lists `added`, `removed` and `changed` into the open map. */
void policy_diff_put(const value_t *before, const value_t *after, struct writer *writer);
