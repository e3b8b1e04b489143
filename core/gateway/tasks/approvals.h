/* The calls that wait for people in the store: it ends those that have expired or were stopped, and puts
 * those that are approved into the pipeline again. */
#pragma once

#include "gateway/gateway.h"

void approvals_start(struct gateway *gateway);
