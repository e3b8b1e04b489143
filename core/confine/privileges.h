/* Giving up privilege for good. */
#pragma once

#include "base/error.h"

/* Drops every capability, sets no_new_privs, and forbids core dumps and ptrace. */
int privileges_drop(struct error *error);
