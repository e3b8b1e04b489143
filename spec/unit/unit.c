#include "unit.h"

#include "rpc/json.h"

#include <stdio.h>

#define MOST_TESTS 256

static struct {
    const char *name;
    void (*run)(void);
} tests[MOST_TESTS];
static size_t test_count;

void unit_register(const char *name, void (*run)(void))
{
    CHECK(test_count < MOST_TESTS);
    tests[test_count].name = name;
    tests[test_count++].run = run;
}

void unit_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    exit(1);
}

void unit_same(const char *file, int line, struct span actual, struct span expected)
{
    if (span_equal(actual, expected))
        return;
    fprintf(stderr, "actual:   %.*s\nexpected: %.*s\n", (int)actual.size, actual.data, (int)expected.size,
            expected.data);
    unit_fail(file, line, "the texts differ");
}

size_t unit_random(size_t bound)
{
    static uint64_t state = 20240229;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 33) % bound;
}

void unit_json(const char *json, struct document *document)
{
    AUTO_WRITER writer = {0};
    struct error error;
    CHECK(json_to_writer(span_of(json), &writer, &error) == 0);
    writer_decode(&writer, document);
}

/* With no argument, lists the tests. */
int main(int count, char **words)
{
    for (size_t i = 0; i < test_count; i++) {
        if (count == 1) {
            puts(tests[i].name);
        } else if (strcmp(words[1], tests[i].name) == 0) {
            tests[i].run();
            return 0;
        }
    }
    return count == 1 ? 0 : 2;
}
