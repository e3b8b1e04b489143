/* What libFuzzer's targets share. Each checks properties of its reader, besides that it does not crash. */
#pragma once

#include "base/reader.h"

#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : abort())
