/* One step of a recipe: the request to an issuer, and what is taken from its reply. */
#pragma once

#include "egress/fetch.h"
#include "egress/job.h"

#define ISSUER_TIMEOUT_MS 10000

/* Tells whether everything that the step needs from earlier replies has been taken. */
bool issuer_step_is_possible(const struct lease *lease, const value_t *step);
int issuer_prepare(struct job *job, const struct lease *lease, const value_t *step,
                   struct fetch_params *params, struct error *error);
/* Appends the start of the issuer's own words, with the lease's secrets masked. */
void issuer_quote(const struct lease *lease, const value_t *step, const struct fetch_result *result,
                  size_t most, struct buffer *detail);
/* Fails unless the reply is a success. The error holds no secret; `detail` gets a quotation. */
int issuer_check(const struct lease *lease, const value_t *step, const struct fetch_result *result,
                 struct buffer *detail, struct error *error);
/* Keeps what the recipe takes from the reply to this step. What is missing stays NULL. */
void issuer_take(struct lease *lease, size_t step, struct span body);
