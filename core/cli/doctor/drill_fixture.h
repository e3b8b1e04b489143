/* What a drill runs against: a temporary daemon, and a mock server on loopback that notes what reaches it. */
#pragma once

#include "rpc/writer.h"

#include <sys/types.h>

#define DRILL_SECRET "only-for-this-drill"

struct drill_fixture {
    pid_t mock;
    pid_t daemon;
    /* The head of each request that the mock has had. */
    int seen;
};

/* The policy gets the mock's port as `PORT`. There is an agent, an approver in the group `drill`, and the
 * secret `drill`. This changes the environment, so that commands find them. */
int drill_fixture_open(struct drill_fixture *fixture, const char *folder, const char *policy,
                       struct error *error);
void drill_fixture_close(struct drill_fixture *fixture);

/* Runs this program. Returns its exit status, or -1 with what it said if it printed no JSON. */
int drill_command(const char *const *words, const char *input, struct document *printed, struct error *error);

/* Whether a request to the mock has held this text. */
bool drill_mock_saw(const struct drill_fixture *fixture, const char *text);
