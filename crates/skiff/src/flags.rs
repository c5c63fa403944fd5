//! Go's conventions for flag values, and the Kubernetes flags that are accepted but have no effect here.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use clap::error::{ContextKind, ErrorKind};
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
                concurrent-resource-quota-syncs concurrent-serviceaccount-token-syncs min-resync-period \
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

pub(crate) fn with_inert(mut root: Command) -> Command {
    for (inert, command) in INERT
        .iter()
        .flat_map(|inert| inert.commands.iter().map(move |command| (inert, command)))
    {
        let arguments = inert
            .flags
            .split_whitespace()
            .zip(inert.names())
            .map(|(flag, name)| {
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
            });
        root = root.mut_subcommand(command, |command| command.args(arguments));
    }
    root
}

pub(crate) fn log_inert(matches: &ArgMatches) {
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

/// A usage error as one line; `None` for help and version, which are no errors.
pub(crate) fn one_line(error: &clap::Error) -> Option<String> {
    if matches!(
        error.kind(),
        ErrorKind::DisplayHelp
            | ErrorKind::DisplayVersion
            | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
    ) {
        return None;
    }
    let text = error.to_string();
    let problem: Vec<_> = text
        .trim_start_matches("error: ")
        .lines()
        .take_while(|line| !line.is_empty())
        .map(str::trim)
        .collect();
    let suggestion = error
        .get(ContextKind::SuggestedArg)
        .or(error.get(ContextKind::SuggestedSubcommand));
    let advice = suggestion.map_or("--help lists what is supported".into(), |similar| {
        format!("did you mean {similar}?")
    });
    Some(format!("{}; {advice}", problem.join(" ")))
}

pub(crate) fn boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("write true or false"),
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = if text == "0" {
        Some(jiff::SignedDuration::ZERO)
    } else {
        text.parse().ok()
    };
    parsed
        .and_then(|signed| Duration::try_from(signed).ok())
        .ok_or("write a duration such as 30s or 1h30m")
}

/// The contents of the file that a flag names.
pub(crate) fn read(flag: &str, path: &Path) -> anyhow::Result<Vec<u8>> {
    std::fs::read(path)
        .map_err(|error| anyhow::anyhow!("cannot read {}: {error}; check --{flag}", path.display()))
}

/// Shared by `up`, `run` and `apiserver`.
#[derive(clap::Args)]
pub(crate) struct FaultSwitch {
    /// Let administrators make requests go wrong, with `skiff fault`.
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    pub(crate) enable_faults: bool,
}

/// Shared by `up`, `run` and `apiserver`.
#[derive(clap::Args)]
pub(crate) struct Routes {
    /// Send webhook calls for a Service to this address instead; may be repeated.
    #[arg(long, value_parser = route, value_name = "NAMESPACE/NAME=HOST:PORT")]
    service_route: Vec<(String, (String, u16))>,
}

impl Routes {
    pub(crate) fn into_map(self) -> BTreeMap<String, (String, u16)> {
        self.service_route.into_iter().collect()
    }
}

fn route(text: &str) -> Result<(String, (String, u16)), &'static str> {
    let read = || {
        let (service, address) = text.split_once('=').filter(|(service, _)| {
            service.split('/').filter(|part| !part.is_empty()).count() == 2
        })?;
        let (host, port) = address
            .rsplit_once(':')
            .filter(|(host, _)| !host.is_empty())?;
        Some((
            service.into(),
            (host.trim_matches(['[', ']']).into(), port.parse().ok()?),
        ))
    };
    read().ok_or("write it like default/injector=127.0.0.1:8443")
}
