/* The `request` kind of job: one HTTP request, with no sandbox. */
#pragma once

#include "egress/fetch.h"
#include "egress/job.h"

/* Answers the request with `status`, `headers`, `body` and `truncated`; or with `code`, `message` and whether
 * the request `was_sent`. */
void request_send(struct job *job, int64_t request_id);
/* These do nothing unless a request is under way. */
void request_review(struct job *job);
void request_cancel(struct job *job);

/* Sends one request to the job's URL, if its grants and limits allow that, with its headers and credential.
 * `params` has the rest. `done` may be called at once, and must call request_note first. */
void request_start(struct job *job, const char *method, struct fetch_params *params, fetch_done_fn *done,
                   void *context);
/* Accounts for a result, and takes the job's credentials out of it. */
void request_note(struct job *job, const char *method, struct fetch_result *result);
int64_t request_time_limit_ms(const struct job *job);
