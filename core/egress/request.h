/* The `request` kind of job: one HTTP request, with no sandbox. */
#pragma once

#include "egress/fetch.h"
#include "egress/job.h"

/* Answers the request with `status`, `headers`, `body` and `truncated`; or with `code`, `message` and whether
 * the request `was_sent`. */
void request_send(struct job *job, int64_t request_id);
/* Ends a request that is under way, if it is no longer granted. */
void request_review(struct job *job);
/* Ends a request that is under way, and refuses any later one. */
void request_cancel(struct job *job);

/* Both get the result with the job's credentials taken out. */
struct request_handler {
    /* May be NULL. It may be called off the loop, as job_do_work describes. */
    fetch_done_fn *read;
    fetch_done_fn *done;
    void *context;
};

/* Sends one request to the job's URL, if its grants and limits allow that, with its headers and credential.
 * `params` has the rest. The handler may be called at once. */
void request_start(struct job *job, const char *method, struct fetch_params *params,
                   struct request_handler handler);
int64_t request_time_limit_ms(const struct job *job);
