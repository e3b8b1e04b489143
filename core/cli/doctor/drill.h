/* `doctor --drill`: makes each refusal happen on this host, and judges it by what reaches a mock server. */
#pragma once

#include "cli/doctor/report.h"

/* It leaves its files in `folder`. */
void drill_run(struct doctor_report *results, const char *folder);
