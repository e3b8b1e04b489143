/* Asking the policy worker about a match, in the middle of screening. The gateway waits for each answer, on a
 * socket of its own that the worker serves first. That socket keeps the worker alive for as long as its
 * screen is in use. */
#pragma once

#include "rpc/channel.h"
#include "screen/screen.h"

/* Does nothing unless one of the screen's rules has a function. */
int consulting_begin(struct screen *screen, struct channel *worker, struct error *error);
