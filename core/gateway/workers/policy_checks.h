/* Running a redact rule's Lua function in the middle of screening. The thread that screens asks the policy
 * worker, on a socket for this alone, and waits. That socket keeps the worker alive for as long as its screen
 * is in use. */
#pragma once

#include "rpc/channel.h"
#include "screen/screen.h"

struct checks;

/* For a screen one of whose rules has a function. The result lasts as long as the screen. */
struct checks *policy_checks_new(struct screen *screen);
/* Has this worker answer from now on. */
int policy_checks_connect(struct checks *checks, struct channel *worker, struct error *error);
