//! The command line: each command with its help, and how it is parsed.

use std::collections::BTreeMap;
use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands::{
    apiserver, assets, bench, controller, fault, kubelet, pki, plan, probe, run, snapshot, trace,
    up, upgrade_check, view, why,
};
use crate::flags::{inert, logging};

/// A Kubernetes control plane in one binary.
#[derive(Parser)]
#[command(
    name = "skiff",
    version,
    args_override_self = true,
    propagate_version = true
)]
#[command(after_help = "Examples:
  skiff up
  skiff run -- kubectl get nodes")]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) logging: logging::Flags,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a whole cluster on loopback, and print how to reach it.
    #[command(after_help = "Examples:
  skiff up --nodes 5 --apply examples/web.yaml
  skiff up --detach")]
    Up(Box<up::Flags>),
    /// Stop the cluster that `skiff up` runs, and keep its data.
    #[command(after_help = "Example:
  skiff down")]
    Down(crate::commands::down::Flags),
    /// Run a command against a cluster in memory, and leave nothing behind.
    #[command(
        after_help = "The exit status is the command's, or 125 if skiff itself fails.

Examples:
  skiff run -- kubectl get nodes
  skiff run --apply config/crd/bases --enable-faults -- go test ./..."
    )]
    Run(Box<run::Flags>),
    /// Link skiff as etcd, kube-apiserver, kube-controller-manager and kube-scheduler, for envtest, kwokctl and fabric8.
    #[command(after_help = "The kube-apiserver entry reads three variables:
  SKIFF_COMPONENTS     what runs beside it, such as garbagecollector,namespace or *,scheduler,nodes=3
  SKIFF_ENABLE_FAULTS  true stands for --enable-faults
  SKIFF_ENABLE_CLOCK   true lets `skiff clock` advance the time

Example:
  skiff assets .skiff/assets")]
    Assets(assets::Flags),
    /// Make API requests fail, stall or lose their replies, on a cluster started with --enable-faults.
    #[command(after_help = "Example:
  skiff fault add --conflict --resource configmaps --times 3")]
    Fault(fault::Flags),
    /// Show the cluster's time, or advance it, on a cluster started with --enable-clock.
    #[command(after_help = "Examples:
  skiff clock
  skiff clock advance 24h
  skiff clock settle")]
    Clock(crate::commands::clock::Flags),
    /// This is skiff, and not etcd. It stores nothing and serves none of etcd's API: it answers /health, and tells the
    /// kube-apiserver entry of `skiff assets` to keep skiff's embedded store in --data-dir.
    #[command(hide = true, override_usage = "etcd [OPTIONS]")]
    #[command(after_help = "Example:
  etcd --data-dir data --listen-client-urls http://127.0.0.1:2379")]
    Etcd(assets::etcd::Flags),
    /// Run the apiserver, with kube-apiserver's flags.
    #[command(after_help = "Example:
  skiff apiserver --data-dir data --bind-address 127.0.0.1 --token-auth-file tokens.csv")]
    Apiserver(Box<apiserver::Flags>),
    /// Run the controllers, with kube-controller-manager's flags.
    #[command(after_help = "Example:
  skiff controller --kubeconfig kubeconfig --controllers garbagecollector,namespace")]
    Controller(Box<controller::Flags>),
    /// Run the scheduler, with kube-scheduler's flags.
    #[command(after_help = "Example:
  skiff scheduler --kubeconfig kubeconfig")]
    Scheduler(Box<crate::commands::scheduler::Flags>),
    /// Run simulated nodes, or one with real containers.
    #[command(after_help = "Example:
  skiff kubelet --kubeconfig kubeconfig --nodes 10")]
    Kubelet(Box<kubelet::Flags>),
    /// Say how full the nodes are and what is wrong, on any Kubernetes cluster.
    #[command(after_help = "Example:
  skiff status -o json")]
    Status(view::StatusFlags),
    /// Serve a live picture of any Kubernetes cluster to your browser. It only reads.
    #[command(after_help = "Example:
  skiff view --context staging")]
    View(view::ViewFlags),
    /// Say why an object, or a namespace, is not healthy, on any Kubernetes cluster.
    #[command(
        after_help = "The exit status is 0 if it is healthy, 1 if it is not, and 2 if there is no telling.

Example:
  skiff why deploy/web --wait"
    )]
    Why(why::Flags),
    /// Show what became of a change, from the request to the last pod that is Ready.
    #[command(
        after_help = "With -f, the exit status is 1 if anything was refused or did not become healthy.

Examples:
  skiff trace deploy/web
  skiff trace -f examples/web.yaml"
    )]
    Trace(trace::Flags),
    /// List what a newer release of Kubernetes refuses, warns about, drops or defaults otherwise.
    #[command(
        after_help = "The exit status is 1 if anything is refused, and 2 on bad input.

Examples:
  skiff upgrade-check --to 1.37 -f examples/web.yaml
  skiff upgrade-check --to 1.37 --snapshot twin.snapshot -o json"
    )]
    UpgradeCheck(upgrade_check::Flags),
    /// Say whether workloads fit on some nodes, also after a loss or over a day, by running them in memory.
    #[command(
        after_help = "The exit status is 0 if everything fits, 1 if it does not, and 2 on bad input.

Examples:
  skiff plan -f examples/plan/app --profile examples/plan/nodes.yaml
  skiff plan -f app --profile nodes.yaml --lose topology.kubernetes.io/zone=a --for 24h --size general"
    )]
    Plan(Box<plan::Flags>),
    /// Save a cluster to a file, restore it, or import any other cluster to simulate it.
    Snapshot(Box<snapshot::Flags>),
    /// Load-test an apiserver, skiff's or any other.
    #[command(after_help = "Example:
  skiff bench mix --rate 500 --duration 1m --output a.json")]
    Bench(Box<bench::Flags>),
    /// Make or renew the keys and certificates of components that run apart.
    #[command(after_help = "Example:
  skiff pki --dir pki --server https://cp.example.com:6443")]
    Pki(pki::Flags),
    /// Get a URL, and succeed if it answers with success.
    #[command(after_help = "Example:
  skiff probe https://127.0.0.1:6443/readyz")]
    Probe(probe::Flags),
    /// Apply manifests to a running skiff, as --apply does. It is for the pytest plugin, and may change.
    #[command(hide = true)]
    Apply(crate::commands::apply::Flags),
    /// Print skiff's version, and the releases of Kubernetes that it plays.
    #[command(after_help = "Example:
  skiff version -o json")]
    Version(crate::commands::version::Flags),
    /// Print the script that completes skiff's commands and flags in a shell.
    #[command(after_help = "Example:
  skiff completions bash > skiff.bash")]
    Completions {
        /// The shell that will read it.
        shell: clap_complete::Shell,
    },
}

impl Arguments {
    /// Also returns the matches, which alone know of the flags that have no effect.
    pub(crate) fn from_words(words: Vec<OsString>) -> Result<(Self, ArgMatches), clap::Error> {
        let mut command = inert::accept(Self::command());
        let matches = command.try_get_matches_from_mut(words)?;

        let mut arguments = Self::from_arg_matches(&matches)?;
        if let Command::Apiserver(flags) = &mut arguments.command {
            flags.values = values(&command, &matches).unwrap_or_default();
        }
        Ok((arguments, matches))
    }
}

/// The flags of the subcommand that have a value, given or by default.
fn values(root: &clap::Command, matches: &ArgMatches) -> Option<BTreeMap<String, String>> {
    let (name, matches) = matches.subcommand()?;
    let value = |flag: &clap::Arg| {
        let given = matches.get_raw(flag.get_id().as_str())?;
        let items: Vec<_> = given.map(|item| item.to_string_lossy()).collect();
        Some((flag.get_long()?.into(), items.join(",")))
    };
    Some(
        root.find_subcommand(name)?
            .get_arguments()
            .filter_map(value)
            .collect(),
    )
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

    let unknown = error.get(ContextKind::InvalidArg).map(ToString::to_string);
    if error.kind() == ErrorKind::UnknownArgument && unknown.as_deref() == Some("--enable-clock") {
        return Some(crate::commands::clock::NEEDS_ONE_PROCESS.into());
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
