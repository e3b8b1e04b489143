/* The formats of `lunette test`. A report has `tests`, `failed`, `rules` and `uncovered`. */
#pragma once

#include "rpc/value.h"

void test_report_text(const value_t *report);
void test_report_tap(const value_t *report);
void test_report_junit(const value_t *report);
