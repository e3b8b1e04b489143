/* A connection that is relayed as it is, once its opening has been looked at. One that opens with HTTP
 * becomes an exchange, so that every request's Host is checked. */
#pragma once

#include "egress/connection.h"

void tunnel_begin(struct connection *connection);
/* Takes NULL. */
void tunnel_free(struct tunnel *tunnel);
