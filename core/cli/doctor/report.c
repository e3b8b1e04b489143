#include "cli/doctor/report.h"

#include "rpc/json.h"

#include <stdio.h>

void doctor_report_begin(struct doctor_report *results)
{
    *results = (struct doctor_report){0};
    write_map(&results->checks);
    put_array(&results->checks, "checks");
}

void doctor_report_add(struct doctor_report *results, const char *name, enum grade grade, const char *detail,
                       const char *fix)
{
    static const char *const grades[] = {"ok", "warning", "failed"};
    write_map(&results->checks);
    put_text(&results->checks, "name", name);
    put_text(&results->checks, "status", grades[grade]);
    put_text(&results->checks, "detail", detail);
    put_text(&results->checks, "fix", grade == GRADE_OK ? NULL : fix);
    write_end(&results->checks);
    results->worst = grade > results->worst ? grade : results->worst;
}

enum exit_status doctor_report_print(struct doctor_report *results, bool as_json)
{
    AUTO_WRITER writer = results->checks;
    AUTO_DOCUMENT report = {0};
    write_end(&writer);
    put_bool(&writer, "ok", results->worst != GRADE_FAILED);
    writer_decode(&writer, &report);
    const value_t *checks = field(&report.root, "checks");
    for (size_t i = 0; !as_json && i < value_count(checks); i++) {
        const value_t *check = value_at(checks, i);
        printf("%-8s %-10s %s\n", field_text(check, "status"), field_text(check, "name"),
               field_text(check, "detail"));
        if (field(check, "fix"))
            printf("%-19s to fix it, %s\n", "", field_text(check, "fix"));
    }
    if (as_json)
        json_print(&report.root);
    return results->worst == GRADE_FAILED ? EXIT_FAILED : EXIT_DONE;
}
