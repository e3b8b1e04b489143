/* A keeper is forked from the launcher for one sandbox. It prepares it, runs one job in it and removes it.
 * All slow work on files happens here, so that one job's workspace never delays another job.
 *
 * It tells the launcher "ready" (with its init's pidfd) or "unfit" (with the reason). It then takes one
 * "run", which holds a run_request, and answers "ended" with a run_report, perhaps after "owner_map". Any
 * message in between cancels the job. A spare may instead answer "outdated", with the request, if the host
 * has since changed a mount that matters to that job. */
#pragma once

#include "tiers/tier.h"

#define KEEPER_PREPARE_LIMIT_MS 30000
#define KEEPER_BOOT_LIMIT_MS 90000

_Noreturn void keeper_main(const struct host *host, struct sandbox_kind kind, bool is_spare,
                           int launcher_socket);
