//! The `skiff` binary: flags and wiring only.

mod access;
mod apiserver;
mod assets;
mod bench;
mod clients;
mod controller;
mod fault;
mod features;
mod flags;
mod logging;
mod pki;
mod probe;
mod real_node;
mod run;
mod serving_certificate;
mod simulation;
mod snapshot;
mod status_port;
mod store_flags;
mod trace;
mod up;
mod why;

use std::process::ExitCode;
use std::time::Duration;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::Level;

use crate::assets::Entry;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const COLLECT_INTERVAL: Duration = Duration::from_secs(2);
/// For each thread and size of block.
const MOST_RECLAIMED_PAGES: std::ffi::c_long = 16;

/// A Kubernetes 1.34 control plane in one binary.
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
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Run a whole cluster on loopback, and print how to reach it.
    #[command(after_help = "Example:
  skiff up --nodes 5 --apply examples/web.yaml")]
    Up(Box<up::Flags>),
    /// Run a command against a cluster in memory, and leave nothing behind.
    #[command(
        after_help = "The exit status is the command's, or 125 if skiff itself fails.

Examples:
  skiff run -- kubectl get nodes
  skiff run --apply config/crd/bases --enable-faults -- go test ./..."
    )]
    Run(Box<run::Flags>),
    /// Link skiff as etcd, kube-apiserver, kube-controller-manager and kube-scheduler, for envtest, kwokctl and fabric8.
    #[command(after_help = "The kube-apiserver entry reads two variables:
  SKIFF_COMPONENTS     what runs beside it, such as garbagecollector,namespace or *,scheduler,nodes=3
  SKIFF_ENABLE_FAULTS  true stands for --enable-faults

Example:
  skiff assets .skiff/assets")]
    Assets(assets::Flags),
    /// Make API requests fail, stall or lose their replies, on a cluster started with --enable-faults.
    #[command(after_help = "Example:
  skiff fault add --conflict --resource configmaps --times 3")]
    Fault(fault::Flags),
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
    Scheduler(clients::Flags),
    /// Run simulated nodes, or one with real containers.
    #[command(after_help = "Example:
  skiff kubelet --kubeconfig kubeconfig --nodes 10")]
    Kubelet(Box<clients::KubeletFlags>),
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
    /// Print the script that completes skiff's commands and flags in a shell.
    #[command(after_help = "Example:
  skiff completions bash > skiff.bash")]
    Completions {
        /// The shell that will read it.
        shell: clap_complete::Shell,
    },
}

#[allow(clippy::print_stderr)]
fn main() -> ExitCode {
    let mut words = why::arguments();
    if words
        .first()
        .is_some_and(|program| program == run::keeper::NAME)
    {
        return run::keeper::main(&words[1..]);
    }
    let entry = Entry::of(&words);
    if let Some(entry) = entry {
        if let Some(version) = entry.version(&words) {
            return why::print(&version).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
        }
        words = entry.translate(words);
    }
    let parsed = flags::with_inert(Arguments::command()).try_get_matches_from(words);
    let (arguments, matches) =
        match parsed.and_then(|matches| Ok((Arguments::from_arg_matches(&matches)?, matches))) {
            Ok(parsed) => parsed,
            Err(error) => {
                eprintln!(
                    "skiff: {}",
                    flags::one_line(&error).unwrap_or_else(|| error.exit())
                );
                return ExitCode::from(2);
            }
        };
    // Under `skiff run`, standard error is the command's.
    arguments
        .logging
        .start(if matches!(arguments.command, Command::Run(_)) {
            Level::WARN
        } else {
            Level::INFO
        });
    let failure = match arguments.command {
        Command::Why(_) => why::UNKNOWN.into(),
        Command::Run(_) => run::OWN_FAILURE.into(),
        _ => ExitCode::FAILURE,
    };
    match run(arguments.command, &matches, entry) {
        Ok(code) => code,
        Err(error) => {
            arguments.logging.fail(&error);
            failure
        }
    }
}

fn run(command: Command, matches: &ArgMatches, entry: Option<Entry>) -> anyhow::Result<ExitCode> {
    if matches!(
        command,
        Command::Up(_) | Command::Apiserver(_) | Command::Bench(_)
    ) {
        // Each HTTP/1.1 watch is a socket, and the usual soft limit is 1,024. Go programs do the same.
        let _ = rlimit::increase_nofile_limit(u64::MAX);
    }
    return_freed_memory()?;

    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if matches!(command, Command::Up(_) | Command::Run(_)) {
        // A cluster brings its own threads.
        builder.worker_threads(1);
    }
    // Deep objects are walked recursively. Only the part of a stack that is used takes memory.
    let runtime = builder.enable_all().thread_stack_size(8 << 20).build()?;
    let outcome = runtime.block_on(async {
        let keeps_signals = matches!(command, Command::Run(_) | Command::Fault(_));
        let stop = if keeps_signals {
            CancellationToken::new()
        } else {
            on_signal()?
        };
        let log_inert = || flags::log_inert(matches);
        let outcome = match command {
            Command::Run(flags) => return run::run(*flags).await,
            Command::Why(flags) => return why::run(flags, stop).await,
            Command::Trace(flags) => return trace::run(flags, stop).await,
            Command::Up(flags) => up::run(*flags, stop).await,
            Command::Bench(flags) => bench::run(*flags, stop).await,
            Command::Snapshot(flags) => snapshot::run(*flags, stop).await,
            Command::Pki(flags) => pki::run(flags),
            Command::Probe(flags) => probe::run(flags).await,
            Command::Assets(flags) => assets::run(flags),
            Command::Fault(flags) => fault::run(flags).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "skiff", &mut script);
                Ok(why::print(&String::from_utf8(script)?)?)
            }
            Command::Etcd(flags) => assets::etcd::run(flags, stop, log_inert).await,
            Command::Apiserver(flags) if entry.is_some() => {
                assets::apiserver::run(*flags, stop, log_inert).await
            }
            Command::Apiserver(flags) => apiserver::run(*flags, stop, log_inert).await,
            Command::Controller(flags) => {
                let options = flags.options()?;
                let work = async |connection| {
                    Ok(skiff_controller::run(connection, options, stop.clone()).await?)
                };
                flags
                    .client
                    .run("kube-controller-manager", &stop, log_inert, work)
                    .await
            }
            Command::Scheduler(flags) => {
                let work =
                    async |connection| Ok(skiff_scheduler::run(connection, stop.clone()).await?);
                flags.run("kube-scheduler", &stop, log_inert, work).await
            }
            Command::Kubelet(flags) => flags.run(stop).await,
        };
        outcome.map(|()| ExitCode::SUCCESS)
    });
    runtime.shutdown_background();
    outcome
}

/// mimalloc hands freed memory back to the system only in the course of allocating, which an idle process does not do.
fn return_freed_memory() -> std::io::Result<()> {
    // A thread takes over each of its pages in which it frees something, and then only it can release that page.
    mimalloc::option_set(
        mimalloc::sys::mi_option_page_max_reclaim,
        MOST_RECLAIMED_PAGES,
    );

    let collect = || loop {
        std::thread::sleep(COLLECT_INTERVAL);
        mimalloc::collect(false);
    };
    std::thread::Builder::new()
        .name("collect".to_owned())
        .spawn(collect)
        .map(drop)
}

/// Cancelled by Ctrl-C or SIGTERM. A second one ends the process at once.
fn on_signal() -> std::io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let mut received = signal(kind)?;
        let stop = stop.clone();
        tokio::spawn(async move {
            while received.recv().await.is_some() {
                if stop.is_cancelled() {
                    std::process::exit(1);
                }
                stop.cancel();
            }
        });
    }
    Ok(stop)
}
