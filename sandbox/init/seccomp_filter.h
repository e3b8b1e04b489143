/* The system calls that a job may make. The list is compiled once; each init only loads the result. */
#pragma once

#include "base/buffer.h"

int seccomp_filter_compile(struct buffer *program, bool is_for_jail, struct error *error);
/* Needs no_new_privs. */
int seccomp_filter_load(struct span program, struct error *error);
