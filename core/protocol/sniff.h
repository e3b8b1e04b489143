/* Which protocol a client speaks, from the first bytes that it sends. */
#pragma once

#include "base/buffer.h"

enum opening {
    /* It starts like TLS or like a common HTTP method, so more is about to come. */
    OPENING_UNDECIDED,
    /* It is most likely another protocol, which may be waiting for an answer; its first line could still
     * end as HTTP's does. */
    OPENING_UNFINISHED,
    OPENING_TLS,
    OPENING_HTTP,
    OPENING_OTHER,
};

enum opening opening_classify(struct span input);
