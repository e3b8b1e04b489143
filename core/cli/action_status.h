/* Telling whoever made a call how it has ended. */
#pragma once

#include "cli/command.h"
#include "rpc/value.h"

/* What was refused on the job's network. */
void ending_note_refusals(const value_t *action);
/* The status, the code and the message. */
void ending_note(const value_t *action);
enum exit_status ending_status(const value_t *action);
