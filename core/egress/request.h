/* The `request` kind of job: one HTTP request, with no sandbox. */
#pragma once

#include "egress/job.h"

/* Answers the ticket with `status`, `headers`, `body` and `truncated`; or with `code`, `message` and whether
 * the request `was_sent`. */
void request_send(struct job *job, int64_t ticket);
/* These do nothing unless a request is under way. */
void request_review(struct job *job);
void request_cancel(struct job *job);
