/* Running a redact rule's Lua function in the middle of screening. The thread that screens asks the policy
 * worker, on a socket for this alone, and waits. That socket keeps the worker alive for as long as its screen
 * is in use. */
#pragma once

#include "rpc/channel.h"
#include "screen/screen.h"

/* Does nothing unless one of the screen's rules has a function. */
int policy_checks_connect(struct screen *screen, struct channel *worker, struct error *error);
