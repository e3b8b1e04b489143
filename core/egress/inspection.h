/* Judging one HTTP request of a job. */
#pragma once

#include "egress/connection.h"
#include "protocol/http_head.h"

/* Fills the method, path and query, which point into the head. */
void inspection_describe(const struct http_head *request, struct access *access);
/* The same, with the host and the port. */
struct access inspection_access(const struct connection *connection, const struct http_head *request);
/* Checks the Host and the grants. The path may be rewritten, so that the server reads what was judged. */
int inspection_judge(const struct connection *connection, struct http_head *request,
                     const value_t **destination, struct net_error *failure);
/* Takes out what is meant for one hop, or would turn the connection into something that is not inspected. */
void inspection_clean(const struct connection *connection, struct http_head *request, bool closes);
/* Through a tunnel to any protocol, and otherwise only to WebSocket. */
bool inspection_may_upgrade(const struct connection *connection, const struct http_head *request);

/* `body` is the start of a push. Returns 1 if its commands are permitted, and 0 until all have come. On a
 * denial, `report` may hold the answer in git's own protocol. */
int inspection_judge_push(const struct connection *connection, const struct http_head *request,
                          struct span body, struct buffer *report, struct net_error *failure);
