//! The `skiff` binary: flags and wiring only.

mod access;
mod apiserver;
mod bench;
mod clients;
mod controller;
mod flags;
mod logging;
mod pki;
mod probe;
mod real_node;
mod serving_certificate;
mod simulation;
mod status_port;
mod trace;
mod up;
mod why;

use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Kubernetes 1.34 control plane in one binary.
#[derive(Parser)]
#[command(name = "skiff", version, args_override_self = true, propagate_version = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Run a whole cluster on loopback, and print how to reach it.
    Up(Box<up::Flags>),
    /// Run the apiserver, with kube-apiserver's flags.
    Apiserver(Box<apiserver::Flags>),
    /// Run the controllers, with kube-controller-manager's flags.
    Controller(Box<controller::Flags>),
    /// Run the scheduler, with kube-scheduler's flags.
    Scheduler(clients::Flags),
    /// Run simulated nodes, or one with real containers.
    Kubelet(Box<clients::KubeletFlags>),
    /// Say why an object, or a namespace, is not healthy, on any Kubernetes cluster.
    Why(why::Flags),
    /// Show what became of a change, from the request to the last pod that is Ready.
    Trace(trace::Flags),
    /// Load-test an apiserver, skiff's or any other.
    Bench(Box<bench::Flags>),
    /// Make or renew the keys and certificates of components that run apart.
    Pki(pki::Flags),
    /// Get a URL, and succeed if it answers with success.
    Probe(probe::Flags),
}

#[allow(clippy::print_stderr)]
fn main() -> ExitCode {
    let parsed = flags::with_inert(Arguments::command()).try_get_matches_from(why::arguments());
    let (arguments, matches) = match parsed.and_then(|matches| Ok((Arguments::from_arg_matches(&matches)?, matches))) {
        Ok(parsed) => parsed,
        Err(error) => {
            eprintln!("skiff: {}", flags::one_line(&error).unwrap_or_else(|| error.exit()));
            return ExitCode::from(2);
        }
    };
    arguments.logging.start();
    let failure = if matches!(arguments.command, Command::Why(_)) { why::UNKNOWN.into() } else { ExitCode::FAILURE };
    match run(arguments.command, &matches) {
        Ok(code) => code,
        Err(error) => {
            arguments.logging.fail(&error);
            failure
        }
    }
}

fn run(command: Command, matches: &ArgMatches) -> anyhow::Result<ExitCode> {
    if matches!(command, Command::Up(_) | Command::Apiserver(_) | Command::Bench(_)) {
        // Each HTTP/1.1 watch is a socket, and the usual soft limit is 1,024. Go programs do the same.
        let _ = rlimit::increase_nofile_limit(u64::MAX);
    }
    // Deep objects are walked recursively. Only the part of a stack that is used takes memory.
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(8 << 20).build()?;
    let outcome = runtime.block_on(async {
        let (stop, log_inert) = (on_signal()?, || flags::log_inert(matches));
        let outcome = match command {
            Command::Why(flags) => return why::run(flags, stop).await,
            Command::Trace(flags) => return trace::run(flags, stop).await,
            Command::Up(flags) => up::run(*flags, stop).await,
            Command::Bench(flags) => bench::run(*flags, stop).await,
            Command::Pki(flags) => pki::run(flags),
            Command::Probe(flags) => probe::run(flags).await,
            Command::Apiserver(flags) => apiserver::run(*flags, stop, log_inert).await,
            Command::Controller(flags) => {
                let options = flags.options()?;
                let work = async |connection| Ok(skiff_controller::run(connection, options, stop.clone()).await?);
                flags.client.run("kube-controller-manager", &stop, log_inert, work).await
            }
            Command::Scheduler(flags) => {
                let work = async |connection| Ok(skiff_scheduler::run(connection, stop.clone()).await?);
                flags.run("kube-scheduler", &stop, log_inert, work).await
            }
            Command::Kubelet(flags) => flags.run(stop).await,
        };
        outcome.map(|()| ExitCode::SUCCESS)
    });
    runtime.shutdown_background();
    outcome
}

/// Cancelled by Ctrl-C or SIGTERM. A second one ends the process at once.
fn on_signal() -> std::io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut received, stop) = (signal(kind)?, stop.clone());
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
