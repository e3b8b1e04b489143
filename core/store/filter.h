/* The parameters by which a front end lets people search the chain. */
#pragma once

#include "rpc/parameters.h"

// clang-format off
#define FILTER_TEXT(name) {name, PARAMETER_TEXT, false, 8192}
#define FILTER_PARAMETERS FILTER_TEXT("search"), FILTER_TEXT("kind"), FILTER_TEXT("agent"), FILTER_TEXT("team"), \
    FILTER_TEXT("environment"), FILTER_TEXT("session"), FILTER_TEXT("capability"), FILTER_TEXT("status"), \
    FILTER_TEXT("code"), FILTER_TEXT("correlation_id"), FILTER_TEXT("user"), {"since", PARAMETER_COUNT}, \
    {"until", PARAMETER_COUNT}, {"before", PARAMETER_COUNT}
// clang-format on
