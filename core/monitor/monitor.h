/* The monitor, `lunette serve`: starts the workers, replaces those that die, and reads the policy folder. */
#pragma once

#include "monitor/broker.h"
#include "monitor/egress_worker.h"
#include "monitor/launch.h"
#include "monitor/listeners.h"
#include "monitor/signer.h"
#include "rpc/channel.h"

struct monitor_options {
    const char *policy_folder;
    const char *master_key;
    const char *signing_key;
    struct listener_settings listening;
    struct network_options network;
    struct machine_options machines;
    int64_t max_jobs;
    int64_t max_queued;
    /* In seconds, or 0 for ever; and in bytes. */
    int64_t retain;
    int64_t max_store;
    bool strict;
    bool watches;
};

struct monitor {
    struct monitor_options options;
    struct event_base *loop;
    struct launch_settings paths;
    struct listeners listeners;
    struct launch launch;
    struct egress_worker egress;
    struct broker broker;
    struct notary notary;
    pid_t gateway_pid;
    struct channel *gateway;
    bool gateway_has_started;
    struct timer *restart;
    int64_t last_start_ms;
    struct loads *loads;
    /* Set once the daemon has been ready; before that, any failure ends it. */
    bool has_served;
    bool stopping;
    int status;
};

/* Runs until it is told to stop, and returns the exit status. */
int monitor_run(const struct monitor_options *options);
