/* The first process inside gVisor or a microVM. It is static, since the root that it starts in may hold no
 * library. */
#pragma once

#include "protocol/guest_frames.h"
#include "rpc/wire.h"

/* In gVisor, a folder with this program, the `job`, and the `report` to write. */
#define GUEST_FOLDER "/var/guest"
#define GUEST_OWN_ID 65534
/* Between a microVM and QEMU. It is set aside for documentation, so no destination lies in it. */
#define GUEST_NETWORK "192.0.2"

/* These return only if they fail. */
int guest_under_gvisor(struct error *error);
int guest_in_machine(struct error *error);

/* For this process and all that it starts. */
int old_gvisor_mend(bool is_online, struct error *error);

/* Mounts what a bare kernel needs, loads its drivers, raises its network, and returns the port to the host.
 */
int machine_start(struct error *error);
/* Makes the host's shared folder this process's root. */
int machine_enter_root(struct error *error);

/* Makes a cgroup for the job in a hierarchy, and returns its folder. */
int runner_make_cgroup(const char *hierarchy, const value_t *job, struct error *error);
/* As the first process of its pid namespace, with `self` as its folder in a writable /proc: becomes the job's
 * user, runs the command, and returns its exit code once nothing else is left. */
int runner_run(const value_t *job, const struct fd_list *streams, int self, struct error *error);
/* Writes a result of that as a frame. */
void runner_report(int fd, int exit_code, const struct error *error);
