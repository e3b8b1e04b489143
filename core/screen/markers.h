/* The markers that screening leaves, in text that was JSON. */
#pragma once

#include "base/buffer.h"

/* Where a number has been masked, the marker stands bare. This appends the text with those in quotes. */
void markers_quote(struct span rest, struct buffer *json);
