//! The `skiff` binary: flags and wiring only.
//!
//! `cli.rs` lists the commands, `dispatch` below calls the one that was asked for, and each has a
//! module under `commands` that turns its flags into a call of another crate. The same binary also
//! answers to other names: those of `skiff assets`, `kubectl-why` and `skiff-keeper`.

mod cli;
mod commands;
#[cfg(test)]
mod flag_reference;
mod flags;
mod memory;
mod plain_http;
mod terminal;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, CommandFactory};
use skiff_clock::Clock;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::Level;

use crate::cli::{Arguments, Command};
use crate::commands::assets::Entry;
use crate::commands::{
    apiserver, assets, bench, fault, kubelet, pki, plan, probe, run, snapshot, trace, up,
    upgrade_check, view, why,
};

/// Deep objects are walked recursively. Only the part of a stack that is used takes memory.
const STACK_BYTES: usize = 8 << 20;

fn main() -> ExitCode {
    let mut words: Vec<_> = std::env::args_os().collect();
    let program = words.first().cloned().unwrap_or_default();

    if program == run::keeper::NAME {
        return run::keeper::main(&words[1..]);
    }
    if Path::new(&program).ends_with("kubectl-why") {
        words.splice(..1, ["kubectl".into(), "why".into()]);
    }

    let entry = Entry::of(&words);
    if let Some(entry) = entry {
        if let Some(version) = entry.version(&words) {
            return terminal::print(&version).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
        }
        words = entry.translate(words);
    }
    parse_and_run(words, entry)
}

#[allow(clippy::print_stderr)]
fn parse_and_run(words: Vec<OsString>, entry: Option<Entry>) -> ExitCode {
    let (Arguments { command, logging }, matches) = match Arguments::from_words(words) {
        Ok(parsed) => parsed,
        Err(error) => {
            eprintln!(
                "skiff: {}",
                cli::one_line(&error).unwrap_or_else(|| error.exit())
            );
            return ExitCode::from(2);
        }
    };

    let (log_level, failure) = match command {
        // Standard error and the exit status are the command's.
        Command::Run(_) => (Level::WARN, run::OWN_FAILURE.into()),
        Command::Why(_) => (Level::INFO, why::UNKNOWN.into()),
        Command::UpgradeCheck(_) => (Level::ERROR, upgrade_check::BAD_INPUT.into()),
        Command::Plan(_) => (Level::ERROR, plan::BAD_INPUT.into()),
        _ => (Level::INFO, ExitCode::FAILURE),
    };
    logging.start(log_level);

    run_on_runtime(command, &matches, entry).unwrap_or_else(|error| {
        logging.fail(&error);
        failure
    })
}

fn run_on_runtime(
    command: Command,
    matches: &ArgMatches,
    entry: Option<Entry>,
) -> Result<ExitCode> {
    if matches!(
        command,
        Command::Up(_) | Command::Apiserver(_) | Command::Bench(_)
    ) {
        // Each HTTP/1.1 watch is a socket, and the usual soft limit is 1,024. Go programs do the same.
        let _ = rlimit::increase_nofile_limit(u64::MAX);
    }
    memory::return_freed_memory()?;

    let runtime = runtime(&command, entry)?;

    let outcome = runtime.block_on(dispatch(command, matches, entry));
    runtime.shutdown_background();
    outcome
}

fn runtime(command: &Command, entry: Option<Entry>) -> Result<Runtime> {
    if matches!(command, Command::Apiserver(_)) && entry.is_some() {
        let mode = assets::apiserver::clock_mode()?;
        return Ok(Clock::runtime(mode, |builder| {
            builder.thread_stack_size(STACK_BYTES);
        })?);
    }

    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if matches!(command, Command::Up(_) | Command::Run(_)) {
        // A cluster brings its own threads.
        builder.worker_threads(1);
    }
    Ok(builder
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()?)
}

async fn dispatch(
    command: Command,
    matches: &ArgMatches,
    entry: Option<Entry>,
) -> Result<ExitCode> {
    let stop = match command {
        // These leave signals their usual effect.
        Command::Down(_) | Command::Apply(_) | Command::Plan(_) => CancellationToken::new(),
        Command::Run(_) | Command::Fault(_) | Command::Clock(_) | Command::UpgradeCheck(_) => {
            CancellationToken::new()
        }
        _ => on_signal()?,
    };
    let log_inert = || flags::inert::log(matches);

    match command {
        Command::Up(flags) => return up::run(*flags, stop).await,
        Command::Run(flags) => return run::run(*flags).await,
        Command::Why(flags) => return why::run(flags, stop).await,
        Command::Trace(flags) => return trace::run(flags, stop).await,
        Command::UpgradeCheck(flags) => return upgrade_check::run(flags).await,
        Command::Plan(flags) => return plan::run(&flags),

        Command::Down(flags) => commands::down::run(flags).await?,
        Command::Apply(flags) => commands::apply::run(flags).await?,
        Command::Version(flags) => commands::version::run(flags)?,
        Command::Bench(flags) => bench::run(*flags, stop).await?,
        Command::Snapshot(flags) => snapshot::run(*flags, stop).await?,
        Command::Status(flags) => view::status(flags, stop).await?,
        Command::View(flags) => view::view(flags, stop).await?,
        Command::Pki(flags) => pki::run(flags)?,
        Command::Probe(flags) => probe::run(flags).await?,
        Command::Assets(flags) => assets::run(flags)?,
        Command::Fault(flags) => fault::run(flags).await?,
        Command::Clock(flags) => commands::clock::run(flags).await?,
        Command::Completions { shell } => print_completions(shell)?,

        Command::Etcd(flags) => assets::etcd::run(flags, stop, log_inert).await?,
        Command::Apiserver(flags) if entry.is_some() => {
            assets::apiserver::run(*flags, stop, log_inert).await?
        }
        Command::Apiserver(flags) => apiserver::run(*flags, stop, log_inert).await?,
        Command::Controller(flags) => {
            let mut options = flags.options()?;
            let prepare = |release| {
                options.release = release;
                Ok(options)
            };
            let name = "kube-controller-manager";
            flags
                .client
                .run(name, &stop, log_inert, prepare, skiff_controller::run)
                .await?;
        }
        Command::Scheduler(flags) => commands::scheduler::run(*flags, stop, log_inert).await?,
        Command::Kubelet(flags) => kubelet::run(*flags, stop).await?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "skiff", &mut script);
    Ok(terminal::print(&String::from_utf8(script)?)?)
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
