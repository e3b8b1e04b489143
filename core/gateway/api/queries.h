/* What an agent can ask without any effect. */
#pragma once

#include "gateway/gateway.h"

void inquiries_capabilities(struct gateway *gateway, const struct caller *caller, const value_t *request,
                            struct asker *asker);

/* `request` holds id and name, and optionally offset and length. */
void inquiries_artifact(struct gateway *gateway, const struct caller *caller, const value_t *request,
                        struct asker *asker);
