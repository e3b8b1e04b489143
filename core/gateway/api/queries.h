/* What an agent can ask without any effect. */
#pragma once

#include "gateway/gateway.h"
#include "gateway/requester.h"

void queries_capabilities(struct gateway *gateway, const struct caller *caller, const value_t *request,
                          struct requester *requester);
/* `request` holds id and name, and optionally offset and length. */
void queries_artifact(struct gateway *gateway, const struct caller *caller, const value_t *request,
                      struct requester *requester);
