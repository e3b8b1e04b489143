/* Work on a whole body, such as parsing or masking it, which for a large one would hold up the loop. One
 * thread does it, in order. A job has one piece of such work at a time, so jobs take turns. */
#pragma once

#include "base/error.h"
#include "rpc/loop.h"

struct offload;

/* Call it before the process is confined. */
struct offload *offload_new(struct event_base *loop, struct error *error);
/* `work` is called on the thread, and then `done` on the loop. */
void offload_submit(struct offload *offload, void (*work)(void *context), void (*done)(void *context),
                    void *context);
