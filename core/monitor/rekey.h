/* Making a new master key while the daemon serves. Only the monitor chooses the key that anything is sealed
 * to. */
#pragma once

#include "monitor/monitor.h"

/* The gateway's request. One runs at a time. */
void rekey_begin(struct monitor *monitor, const struct message *request);
/* For every child that has been reaped. */
void rekey_note_reaped(struct monitor *monitor, pid_t pid);
/* Ends the worker of a rotation that is under way. That loses nothing, and the next start completes it. */
void rekey_interrupt(struct monitor *monitor);
