/* `doctor --drill`: makes each refusal happen on this host, and judges it by what reaches a mock server. */
#pragma once

#include "cli/doctor/report.h"

/* It leaves its files in `folder`. */
void drill_run(struct findings *findings, const char *folder);
