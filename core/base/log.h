/* Diagnostics on stderr. */
#pragma once

#include "base/error.h"

#define LOG_LONGEST_LINE 4096

/* Writes "lunette: TEXT\n" in one write, so that lines of different processes never mix. */
void log_line(const char *format, ...) PRINTF_LIKE(1);
