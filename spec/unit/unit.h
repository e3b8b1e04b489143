/* The unit tests' harness. spec/unit/unit_spec.lua runs each test in a process of its own. */
#pragma once

#include "rpc/writer.h"

void unit_register(const char *name, void (*run)(void));
_Noreturn void unit_fail(const char *file, int line, const char *condition);
void unit_same(const char *file, int line, struct span actual, struct span expected);

/* A number below `bound`, from a fixed seed. */
size_t unit_random(size_t bound);
void unit_json(const char *json, struct document *document);

#define TEST(name)                                                                                           \
    static void name(void);                                                                                  \
    __attribute__((constructor)) static void register_##name(void)                                           \
    {                                                                                                        \
        unit_register(#name, name);                                                                          \
    }                                                                                                        \
    static void name(void)

#define CHECK(condition) ((condition) ? (void)0 : unit_fail(__FILE__, __LINE__, #condition))
#define CHECK_SAME(actual, expected) unit_same(__FILE__, __LINE__, actual, expected)
