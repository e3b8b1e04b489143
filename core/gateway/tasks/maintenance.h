/* What the gateway does for the store once a second: erasing, indexing, measuring, signing and shipping. */
#pragma once

#include "gateway/gateway.h"

void upkeep_begin(struct gateway *gateway);
/* Puts `problems`, an array of sentences. Returns whether one of them keeps calls from being served. */
bool upkeep_put_problems(const struct gateway *gateway, struct writer *report);
