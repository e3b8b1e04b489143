/* What is wrong with the daemon, for /health and the console. */
#pragma once

#include "gateway/gateway.h"

/* Puts `problems`, an array of sentences. Returns whether one of them keeps calls from being served. */
bool health_put_problems(const struct gateway *gateway, struct writer *report);
