/* Loading the worker's one revision. */
#pragma once

#include "rpc/writer.h"
#include "screen/screen.h"

/* Answers with `problems`, and if there are none, with the `manifest`. Returns the revision's screen, or NULL
 * if it has not loaded. */
struct screen *load_policy(const value_t *bundle, bool with_tests, struct writer *reply);
