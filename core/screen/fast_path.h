/* A short cut for the keys and words of which requests are mostly made. */
#pragma once

#include "screen/screen.h"

/* True only for a text that screening would leave as it is, and count nothing in. */
bool fast_path_is_clean(const struct screen_tally *tally, struct span text);
/* The same for a member of a map: for its value alone, and beside its key. */
bool fast_path_member_is_clean(const struct screen_tally *tally, struct span key, struct span value);
