/* What `doctor` has found: checks, each with a grade and perhaps a fix. */
#pragma once

#include "cli/command.h"

enum grade { GRADE_OK, GRADE_WARNING, GRADE_FAILED };

struct findings {
    struct writer checks;
    enum grade worst;
};

void findings_begin(struct findings *findings);
void findings_add(struct findings *findings, const char *name, enum grade grade, const char *detail,
                  const char *fix);
/* Prints them, and frees them. */
enum exit_status findings_report(struct findings *findings, bool as_json);
