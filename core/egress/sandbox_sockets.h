/* Egress's sockets inside one sandbox: its name server, and its listeners. */
#pragma once

#include "egress/job.h"

/* Puts the sandbox's supplies into the open map, and adds the keeper's end of the link to `link`. */
int inlet_open(struct job *job, struct writer *supplies, struct fd_list *link, struct error *error);
/* Sends the keeper the values of the envelope's `deliveries`. */
void inlet_deliver(struct inlet *inlet, struct span values);
/* Takes what the job left waiting when it ended. */
void inlet_take_last(struct inlet *inlet);
/* Takes NULL. */
void inlet_free(struct inlet *inlet);
