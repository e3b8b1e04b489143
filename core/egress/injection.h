/* Putting a credential into a request that has been judged. */
#pragma once

#include "egress/job.h"
#include "protocol/http_head.h"

/* Finds the lease that a destination names, or NULL if it names none, and checks that it may go there now. */
int injection_find(const struct job *job, const value_t *destination, const struct remote_host *remote,
                   bool is_secure, const struct http_head *request, const struct lease **lease,
                   struct net_error *failure);
/* Tells whether the whole body must be seen first, to be signed. Takes a NULL lease. */
bool injection_needs_body(const struct lease *lease, const struct http_head *request);
/* `body` is NULL unless it is known whole. */
void injection_apply(const struct leases *leases, const struct lease *lease, struct http_head *request,
                     const struct span *body);
