/* Everything that the console's pages can ask for, as POST /api/NAME. It is not a public interface. */
#pragma once

#include "console/call.h"
#include "rpc/parameters.h"

/* The table ends with a zeroed row. */
struct console_method {
    const char *name;
    void (*handle)(struct call *call);
    /* Any one of these suffices. With none, being signed in does. */
    unsigned rights;
    /* The store's, for a handler that serves several methods. */
    enum store_operation operation;
    struct parameter parameters[MOST_PARAMETERS];
};

extern const struct console_method console_methods[];
