/* A keeper is forked from the launcher for one sandbox. It prepares it, runs one job in it and removes it.
 * All slow work on files happens here, so that one job's workspace never delays another job.
 *
 * It tells the launcher "ready" (with its init's pidfd) or "unfit" (with the reason). It then takes one
 * "run", which holds a run_request, and
 * answers "ended" with a run_report, perhaps after "owner_map". Any message in between cancels
 * the job. */
#pragma once

#include "tiers/tier.h"

_Noreturn void keeper_main(const struct host *host, struct sandbox_kind kind, int launcher_socket);
