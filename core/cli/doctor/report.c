#include "cli/doctor/report.h"

#include "rpc/json.h"

#include <stdio.h>

void findings_begin(struct findings *findings)
{
    *findings = (struct findings){0};
    write_map(&findings->checks);
    put_array(&findings->checks, "checks");
}

void findings_add(struct findings *findings, const char *name, enum grade grade, const char *detail,
                  const char *fix)
{
    static const char *const grades[] = {"ok", "warning", "failed"};
    write_map(&findings->checks);
    put_text(&findings->checks, "name", name);
    put_text(&findings->checks, "status", grades[grade]);
    put_text(&findings->checks, "detail", detail);
    put_text(&findings->checks, "fix", grade == GRADE_OK ? NULL : fix);
    write_end(&findings->checks);
    findings->worst = grade > findings->worst ? grade : findings->worst;
}

enum exit_status findings_report(struct findings *findings, bool as_json)
{
    AUTO_WRITER writer = findings->checks;
    AUTO_DOCUMENT report = {0};
    write_end(&writer);
    put_bool(&writer, "ok", findings->worst != GRADE_FAILED);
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
    return findings->worst == GRADE_FAILED ? EXIT_FAILED : EXIT_DONE;
}
