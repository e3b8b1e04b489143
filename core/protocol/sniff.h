/* Which protocol a client speaks, from the first bytes that it sends. */
#pragma once

#include "base/buffer.h"

enum sniffed {
    /* It starts like TLS or like a common HTTP method, so more is about to come. */
    SNIFFED_UNDECIDED,
    /* It is most likely another protocol, which may be waiting for an answer; its first line could still
     * end as HTTP's does. */
    SNIFFED_UNFINISHED,
    SNIFFED_TLS,
    SNIFFED_HTTP,
    SNIFFED_OTHER,
};

enum sniffed sniff_protocol(struct span input);
