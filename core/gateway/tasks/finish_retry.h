/* An action whose outcome could not be recorded still holds its share of quotas on concurrency. */
#pragma once

#include "gateway/gateway.h"

/* Keeps trying to end the action as unknown. No job starts while the store fails, which bounds how many wait.
 */
void abandon_action(struct gateway *gateway, const char *id);
