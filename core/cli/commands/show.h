/* One action, as the answers to six questions. */
#pragma once

#include "rpc/value.h"

/* `action` has the form of the store's `show`. Unless `is_full`, long output is cut to fit a screen. */
void show_print(const value_t *action, bool is_full);
