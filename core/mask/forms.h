/* The ways in which programs write a secret without meaning to hide it. Private to this folder. */
#pragma once

#include "base/buffer.h"

/* What one byte or escape of a text stands for. */
struct form_unit {
    size_t size;
    char bytes[4];
};

/* Visits the secret, its lines, its hex, and its base64 at each of the three offsets within other bytes.
 */
void forms_each(struct span secret, void (*visit)(void *context, struct span form), void *context);
/* Takes the next unit. `escape` is '%', '\\' or NUL for none. Returns false if more input is needed. */
bool forms_take(struct span *input, char escape, bool is_last, struct form_unit *unit);
