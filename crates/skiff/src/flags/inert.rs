//! The flags of Kubernetes' programs that are accepted and named in the log, but have no effect here.

use clap::{Arg, ArgAction, ArgMatches, Command};

/// Flags without effect. None of them would restrict access: any other unknown flag stops start-up.
struct Inert {
    commands: &'static [&'static str],
    why: &'static str,
    /// A `?` marks a boolean, which may stand bare.
    flags: &'static str,
}

const INERT: &[Inert] = &[
    Inert {
        commands: &["apiserver"],
        why: "they tune parts that skiff does not have",
        flags: "watch-cache? watch-cache-sizes default-watch-cache-size delete-collection-workers goaway-chance apiserver-count \
                etcd-count-metric-poll-period etcd-db-metric-poll-interval lease-reuse-duration-seconds \
                storage-media-type",
    },
    Inert {
        commands: &["apiserver"],
        why: "each node names its kubelet's port",
        flags: "kubelet-port kubelet-read-only-port",
    },
    Inert {
        commands: &["apiserver"],
        why: "skiff does not rotate its audit log",
        flags: "audit-log-maxage audit-log-maxbackup audit-log-maxsize audit-log-compress?",
    },
    Inert {
        commands: &["apiserver"],
        why: "skiff exports no traces",
        flags: "tracing-config-file",
    },
    Inert {
        commands: &["apiserver", "controller", "scheduler"],
        why: "skiff's log has one level and no buffer",
        flags: "vmodule log-flush-frequency",
    },
    Inert {
        commands: &["etcd"],
        why: "this is skiff's stand-in, with no peers, log or limits of etcd's",
        flags: "name advertise-client-urls listen-peer-urls initial-advertise-peer-urls initial-cluster \
                initial-cluster-state initial-cluster-token wal-dir auto-compaction-mode \
                auto-compaction-retention quota-backend-bytes max-request-bytes max-txn-ops snapshot-count \
                heartbeat-interval election-timeout log-level logger log-outputs \
                experimental-enable-distributed-tracing? experimental-distributed-tracing-address \
                experimental-distributed-tracing-sampling-rate",
    },
    Inert {
        commands: &["controller"],
        why: "they tune parts that skiff does not have",
        flags: "concurrent-deployment-syncs concurrent-replicaset-syncs concurrent-gc-syncs concurrent-namespace-syncs \
                concurrent-rc-syncs concurrent-statefulset-syncs concurrent-daemonset-syncs concurrent-job-syncs \
                concurrent-cron-job-syncs concurrent-ttl-after-finished-syncs concurrent-endpoint-syncs \
                concurrent-service-endpoint-syncs mirroring-concurrent-service-endpoint-syncs \
                concurrent-horizontal-pod-autoscaler-syncs concurrent-ephemeralvolume-syncs \
                concurrent-device-taint-eviction-syncs concurrent-disruption-syncs concurrent-resourceclaim-syncs \
                controller-shutdown-timeout concurrent-resource-quota-syncs concurrent-serviceaccount-token-syncs min-resync-period \
                attach-detach-reconcile-sync-period disable-attach-detach-reconcile-sync? \
                namespace-sync-period pvclaimbinder-sync-period resource-quota-sync-period",
    },
    Inert {
        commands: &["apiserver", "controller", "scheduler"],
        why: "skiff has no profiler",
        flags: "profiling? contention-profiling?",
    },
];

impl Inert {
    fn names(&self) -> impl Iterator<Item = &'static str> {
        self.flags
            .split_whitespace()
            .map(|flag| flag.trim_end_matches('?'))
    }
}

/// Adds them to their commands, hidden from the help.
pub(crate) fn accept(mut root: Command) -> Command {
    for inert in INERT {
        for command in inert.commands {
            let arguments = inert.flags.split_whitespace().map(argument);
            root = root.mut_subcommand(command, |command| command.args(arguments));
        }
    }
    root
}

fn argument(flag: &'static str) -> Arg {
    let name = flag.trim_end_matches('?');
    let argument = Arg::new(name)
        .long(name)
        .action(ArgAction::Append)
        .hide(true);
    if flag.ends_with('?') {
        argument
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
    } else {
        argument
    }
}

/// Names those that were passed.
pub(crate) fn log(matches: &ArgMatches) {
    let Some((command, matches)) = matches.subcommand() else {
        return;
    };

    for inert in INERT
        .iter()
        .filter(|inert| inert.commands.contains(&command))
    {
        let given: Vec<_> = inert
            .names()
            .filter(|name| matches.contains_id(name))
            .map(|name| format!("--{name}"))
            .collect();
        if !given.is_empty() {
            tracing::info!(
                "these flags do nothing, because {}: {}",
                inert.why,
                given.join(" ")
            );
        }
    }
}
