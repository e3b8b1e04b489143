/* What is written down about an action before it runs: for the policy, the launcher and the store. */
#pragma once

#include "gateway/action.h"

/* The question for the policy. `intent` and `correlation_id` are not in it. */
void records_question(const struct action *action, struct writer *question);

/* Fills action->envelope with the body of the job's envelope. */
void records_envelope(struct action *action, const value_t *authorities);

/* The input of the store's `admit`. A denied action also gets its result here. A second try records the
 * denial that the first one caused, and checks no key or quota. */
void records_admission(struct action *action, bool is_first_try);
/* The part of it that an approved call has too. */
void records_begin_admission(struct action *action);

/* The envelope's digest and how its limits are kept, for the record that admits a job. */
void records_put_walls(const struct action *action, struct writer *data);
/* `authorities`: the certificates that these hosts name. */
void records_put_authorities(const value_t *hosts, const value_t *authorities, struct writer *body);
