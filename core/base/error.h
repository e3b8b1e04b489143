/* Errors as text. A failing function returns -1 and fills a `struct error`; each caller adds its context. */
#pragma once

struct error {
    char text[1024];
};

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

void error_format(struct error *error, const char *format, ...) PRINTF_LIKE(2);
void error_format_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2);
void error_prepend(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* These are macros so that compilers and analysers see the -1. */
#define error_set(...) (error_format(__VA_ARGS__), -1)
/* Appends ": " and the text of errno, which it preserves. */
#define error_errno(...) (error_format_errno(__VA_ARGS__), -1)
/* Puts "context: " before the text already there. */
#define error_wrap(...) (error_prepend(__VA_ARGS__), -1)
