//! Measures a whole control plane at a tenth of its size and at all of it, then restarts the apiserver.
#![allow(clippy::print_stdout)]

pub(crate) mod population;
mod traffic;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use self::population::{Population, REPLICAS};
use self::traffic::{Call, Traffic};
use crate::plane::{Plane, Process};
use crate::signals::Signals;

const MAX_MEGABYTES: f64 = 3000.0;
const MAX_P99_MILLISECONDS: f64 = 50.0;
const MAX_RESTART_SECONDS: f64 = 10.0;
/// Ten times the pods may make a request this much dearer. Less cannot be told from noise and cold caches.
const MAX_GROWTH: f64 = 1.5;
/// The median counts: on a shared machine, one burst can cost half as much again as the next.
const BURSTS: usize = 5;
const REPLACED_PER_SECOND: u32 = 100;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The skiff binary.
    #[arg(long, default_value = "target/release/skiff")]
    skiff: PathBuf,
    /// Simulated nodes, of 110 pods each.
    #[arg(long, default_value_t = 5000)]
    nodes: usize,
    /// A multiple of 1,000.
    #[arg(long, default_value_t = 150_000)]
    pods: usize,
    /// For how many seconds pods are replaced at each size.
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

/// What was measured at one size.
struct Figures {
    /// CPU microseconds, each with what it paid for.
    costs: Vec<(String, f64)>,
    p99: Duration,
}

pub(crate) async fn run(options: &Options) -> Result<()> {
    let Options { nodes, pods, .. } = *options;
    ensure!(
        pods % (10 * REPLICAS) == 0,
        "--pods must be a multiple of {}",
        10 * REPLICAS
    );
    ensure!(
        pods <= nodes * 100,
        "{pods} pods and their successors need at least {} nodes",
        pods.div_ceil(100)
    );
    ensure!(
        pods / 10 > options.victims(),
        "too few pods to replace for that long; raise --pods or lower --seconds"
    );

    Signals::catch()?.unless(measure(options)).await
}

impl Options {
    fn victims(&self) -> usize {
        self.seconds as usize * REPLACED_PER_SECOND as usize
    }
}

async fn measure(options: &Options) -> Result<()> {
    let mut plane = Plane::start(&options.skiff, options.nodes).await?;
    let mut population = Population::on_nodes(&plane.admin, options.nodes).await?;
    population::add_namespace(&plane.admin, traffic::NAMESPACE).await?;

    let small = at_size(&plane, &mut population, options.pods / 10, options).await?;
    let large = at_size(&plane, &mut population, options.pods, options).await?;

    let first_peak = plane.apiserver().peak_megabytes()?;
    let pods = population.pods().await?;
    let start = Instant::now();
    let restart = plane.restart_apiserver().await?;
    // Only components that have listed everything again can replace these.
    let (victims, others) = pods.split_at(REPLICAS);
    Traffic::new(&plane.admin, others)
        .churn(victims, REPLACED_PER_SECOND)
        .await?;
    population.replaced(victims).await?;
    println!(
        "{:.0?} after the apiserver was killed, pods are being replaced again",
        start.elapsed()
    );

    let mut peaks = plane
        .processes()
        .iter()
        .map(Process::peak_megabytes)
        .collect::<Result<Vec<_>>>()?;
    peaks[0] = peaks[0].max(first_peak);
    for (process, peak) in plane.processes().iter().zip(&peaks) {
        println!("{}: at most {peak:.0} MB", process.component);
    }

    let mut rows = vec![
        (
            "Memory, the sum of the peaks (MB)".to_owned(),
            peaks.iter().sum(),
            MAX_MEGABYTES,
        ),
        (
            "p99 of single-object calls (ms)".to_owned(),
            large.p99.as_secs_f64() * 1e3,
            MAX_P99_MILLISECONDS,
        ),
        (
            "Apiserver restart (s)".to_owned(),
            restart.as_secs_f64(),
            MAX_RESTART_SECONDS,
        ),
    ];
    for ((what, before), (_, after)) in small.costs.iter().zip(&large.costs) {
        rows.push((
            format!("{what}: {before:.0} us, then {after:.0} us"),
            after / before,
            MAX_GROWTH,
        ));
    }
    crate::targets::judge(&rows)
}

async fn at_size(
    plane: &Plane,
    population: &mut Population,
    size: usize,
    options: &Options,
) -> Result<Figures> {
    let start = Instant::now();
    population.grow_to(size).await?;
    println!(
        "{size} pods are Ready on {} nodes after {:.0?}",
        options.nodes,
        start.elapsed()
    );

    let pods = population.pods().await?;
    let (victims, others) = pods.split_at(options.victims());
    let traffic = Traffic::new(&plane.admin, others);
    let mut costs = Vec::new();
    let each = |cpu: Duration, count: usize| cpu.as_secs_f64() * 1e6 / count as f64;

    let cpu = || {
        plane
            .processes()
            .iter()
            .map(Process::cpu)
            .collect::<Result<Vec<_>>>()
    };
    let before = cpu()?;
    let latencies = traffic.churn(victims, REPLACED_PER_SECOND).await?;
    population.replaced(victims).await?;
    let spent: Vec<_> = cpu()?
        .into_iter()
        .zip(before)
        .map(|(after, before)| after - before)
        .collect();

    let p50 = latencies[latencies.len() / 2];
    let p99 = latencies[latencies.len() * 99 / 100];
    println!(
        "{} calls while pods were replaced: p50 {p50:.1?}, p99 {p99:.1?}; CPU {spent:.1?}",
        latencies.len()
    );
    costs.push((
        "CPU of the whole plane for each pod replaced".to_owned(),
        each(spent.iter().sum(), victims.len()),
    ));

    let mut bursts = Call::ALL.map(|_| Vec::new());
    for _ in 0..BURSTS {
        for (call, costs) in Call::ALL.into_iter().zip(&mut bursts) {
            let before = plane.apiserver().cpu()?;
            traffic.burst(call).await?;
            costs.push(each(plane.apiserver().cpu()? - before, call.burst_size()));
        }
    }
    for (call, mut bursts) in Call::ALL.into_iter().zip(bursts) {
        println!("CPU us to {}: {bursts:.0?}", call.name());
        bursts.sort_by(f64::total_cmp);
        costs.push((format!("CPU to {}", call.name()), bursts[BURSTS / 2]));
    }
    Ok(Figures { costs, p99 })
}
