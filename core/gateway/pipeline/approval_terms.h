/* What is written down when a call needs people: the terms that their approval binds. */
#pragma once

#include "gateway/action.h"

/* Of all that decides what the call does. The revision is not in it, so an unrelated reload changes nothing.
 */
struct digest approval_terms_digest(const struct action *action);
/* In milliseconds since 1970. */
int64_t approval_terms_expiry(const struct action *action);
/* Writes the terms, and the call as it will be made again. */
void approval_terms_write(const struct action *action, struct writer *terms, struct writer *call);
