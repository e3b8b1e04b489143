/* Why a connection or a request did not go through. docs/network.md lists the codes. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

struct problem {
    const char *code;
    /* False when the destination was granted and then failed. */
    bool is_denial;
    /* One sentence that helps a model revise its plan. */
    char message[640];
};

void problem_format(struct problem *problem, bool is_denial, const char *code, const char *format, ...)
    PRINTF_LIKE(4);

#define problem_deny(problem, ...) (problem_format(problem, true, __VA_ARGS__), -1)
#define problem_fail(problem, ...) (problem_format(problem, false, __VA_ARGS__), -1)
