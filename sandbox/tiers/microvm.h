/* Running a job in QEMU's microvm machine, from the init of its jail. */
#pragma once

#include "protocol/guest_frames.h"
#include "rpc/wire.h"
#include "tiers/tier.h"

/* Returns once the guest waits for a job. Unless the kind has a platform, it finds out whether KVM works. */
int microvm_boot(const struct host *host, struct sandbox_kind *kind, struct guest_link *guest,
                 struct error *error);
/* Returns the exit code, or GUEST_LACKED_MEMORY, once the machine is gone. */
int microvm_run(struct guest_link *guest, const value_t *job, struct fd_list *streams, struct error *error);
