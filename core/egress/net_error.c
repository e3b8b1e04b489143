#include "egress/net_error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void problem_format(struct problem *problem, bool is_denial, const char *code, const char *format, ...)
{
    *problem = (struct problem){code, is_denial};
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(problem->message, sizeof problem->message, format, arguments);
    va_end(arguments);
    /* Half a word could be half a secret, which no redact rule would know. */
    char *last_space = strrchr(problem->message, ' ');
    if (size >= (int)sizeof problem->message && last_space)
        *last_space = '\0';
}
