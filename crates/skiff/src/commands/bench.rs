//! `skiff bench`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use skiff_bench::{Comparison, Format, Kind, Load, Plan, Report, Target, Workload};
use tokio_util::sync::CancellationToken;

use crate::flags::{check_folder_of, duration};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Flags {
    #[command(subcommand)]
    command: Option<Command>,
    /// What to run, in turn [default: all that the target can run]
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<Workload>,
    /// The file that names the target [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Use this context instead of the current one.
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Agree to load a target that is not on loopback.
    #[arg(long)]
    yes: bool,
    /// The encoding; with both, each workload runs twice. Custom resources are always JSON.
    #[arg(long, default_value = "json", value_delimiter = ',')]
    format: Vec<Format>,
    /// The objects of every workload but custom and rollout.
    #[arg(long, default_value = "configmap")]
    kind: Kind,
    /// How many requests are in flight; with --rate, the most that may be [default: 32, or 256 with --rate]
    #[arg(long, value_parser = count::<10_000>, value_name = "N")]
    concurrency: Option<usize>,
    /// Send so many requests a second whether or not answers come, and time each from when it was due.
    #[arg(long, value_parser = rate)]
    rate: Option<f64>,
    /// How long each workload runs before it is measured.
    #[arg(long, default_value = "2s", value_parser = time::<0>, value_name = "DURATION")]
    warm_up: Duration,
    /// How long each workload is measured.
    #[arg(long, default_value = "10s", value_parser = time::<1>)]
    duration: Duration,
    /// How long an answer, an event or a rollout may take before it counts as an error.
    #[arg(long, default_value = "30s", value_parser = time::<1>, value_name = "DURATION")]
    timeout: Duration,
    /// How many objects there are to read and change. Writers get at least one each.
    #[arg(long, default_value_t = 500, value_parser = count::<1_000_000>, value_name = "N")]
    objects: usize,
    /// How many watchers the watch workload has.
    #[arg(long, default_value_t = 50, value_parser = count::<10_000>, value_name = "N")]
    watchers: usize,
    /// How many pods a rollout has.
    #[arg(long, default_value_t = 20, value_parser = count::<100_000>, value_name = "N")]
    replicas: usize,
    /// As --concurrency, for rollouts.
    #[arg(long, default_value_t = 1, value_parser = count::<1000>, value_name = "N")]
    rollout_concurrency: usize,
    /// As --rate, for rollouts.
    #[arg(long, value_parser = rate, value_name = "RATE")]
    rollout_rate: Option<f64>,
    /// The pods' image. A rollout on real nodes runs it.
    #[arg(long, default_value = "nginx:alpine")]
    image: String,
    /// How many connections share the requests. Watchers get as many again.
    #[arg(long, default_value_t = 4, value_parser = count::<1000>, value_name = "N")]
    connections: usize,
    /// What the report calls this run [default: the target's address]
    #[arg(long, value_name = "NAME")]
    label: Option<String>,
    /// Also write the report to this file, as JSON.
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print JSON instead of the table.
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Set two JSON reports side by side, in a table and a plot.
    #[command(after_help = "Example:
  skiff bench compare a.json b.json --plot compare.svg")]
    Compare {
        /// The report to compare with.
        a: PathBuf,
        /// The report to judge.
        b: PathBuf,
        /// Where the SVG plot goes.
        #[arg(long, default_value = "compare.svg", value_name = "FILE")]
        plot: PathBuf,
    },
}

pub(crate) async fn run(flags: Flags, stop: CancellationToken) -> Result<()> {
    if let Some(Command::Compare { a, b, plot }) = &flags.command {
        let comparison = Comparison([Report::read(a)?, Report::read(b)?]);
        save(plot, &comparison.plot())?;
        return Ok(std::io::stdout().write_all(comparison.table().as_bytes())?);
    }
    check_folder_of("output", flags.output.as_deref())?;

    let mut target = Target::read(flags.kubeconfig.as_deref(), flags.context.clone())?;
    tracing::info!("the target is {target}");
    if flags.yes {
        target.confirm();
    }

    // The workloads that finished are reported even if a later one fails.
    let mut report = Report::new(&target, flags.label.clone());
    let outcome = skiff_bench::run(&target, &flags.plan(), &mut report, &stop).await;
    let published = if report.is_empty() {
        Ok(())
    } else {
        publish(&flags, &report)
    };
    outcome?;
    published?;

    if let Some(name) = report.total_failure() {
        bail!("nothing succeeded in {name}");
    }
    Ok(())
}

/// Saves and prints the report. Either copy is worth having without the other.
fn publish(flags: &Flags, report: &Report) -> Result<()> {
    let saved = flags
        .output
        .as_deref()
        .map_or(Ok(()), |path| save(path, &report.json()));
    let text = if flags.json {
        report.json()
    } else {
        report.table()
    };
    let printed = std::io::stdout().write_all(text.as_bytes());
    saved.and(printed.map_err(Into::into))
}

impl Flags {
    fn plan(&self) -> Plan {
        let concurrency = self
            .concurrency
            .unwrap_or(if self.rate.is_some() { 256 } else { 32 });
        Plan {
            workloads: self.workloads.clone(),
            formats: self.format.clone(),
            kind: self.kind,
            load: Load {
                concurrency,
                rate: self.rate,
            },
            rollout_load: Load {
                concurrency: self.rollout_concurrency,
                rate: self.rollout_rate,
            },
            warm_up: self.warm_up,
            duration: self.duration,
            timeout: self.timeout,
            objects: self.objects,
            watchers: self.watchers,
            replicas: self.replicas,
            image: self.image.clone(),
            connections: self.connections,
        }
    }
}

fn save(path: &Path, text: &str) -> Result<()> {
    std::fs::write(path, text)
        .map_err(|error| anyhow!("cannot write {}: {error}", path.display()))?;
    tracing::info!("wrote {}", path.display());
    Ok(())
}

fn count<const MOST: usize>(text: &str) -> Result<usize, String> {
    text.parse()
        .ok()
        .filter(|count| (1..=MOST).contains(count))
        .ok_or(format!("write a number from 1 to {MOST}"))
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|rate| (0.001..=1e7).contains(rate))
        .ok_or("write a number from 0.001 to 10000000")
}

fn time<const LEAST_MS: u64>(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(LEAST_MS)..=Duration::from_secs(86_400);
    Some(duration(text)?)
        .filter(|time| allowed.contains(time))
        .ok_or(format!("write a duration from {LEAST_MS}ms to 24h"))
}
