/* What `doctor` has found: checks, each with a grade and perhaps a fix. */
#pragma once

#include "cli/command.h"

enum grade { GRADE_OK, GRADE_WARNING, GRADE_FAILED };

struct doctor_report {
    struct writer checks;
    enum grade worst;
};

void doctor_report_begin(struct doctor_report *results);
void doctor_report_add(struct doctor_report *results, const char *name, enum grade grade, const char *detail,
                       const char *fix);
/* Prints them, and frees them. */
enum exit_status doctor_report_print(struct doctor_report *results, bool as_json);
