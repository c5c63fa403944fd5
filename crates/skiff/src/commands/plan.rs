//! `skiff plan`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish};
use skiff_cluster::{Options, SchedulerConfig};
use skiff_plan::{Extent, Label, Plan, Pool, Report, Scenario};

use crate::flags::{check_folder_of, duration, release, simulation};
use crate::terminal::{Output, print, style};

/// The exit status if there is no plan.
pub(crate) const BAD_INPUT: u8 = 2;

const LONGEST_SPAN: Duration = Duration::from_secs(366 * 86_400);

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Apply the manifests in these files or folders, or with - standard input.
    #[arg(short, long, num_args = 1.., required_unless_present = "snapshot", value_name = "FILE")]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    simulation: simulation::Flags,
    /// Begin with the objects of a file from `skiff snapshot`.
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,
    /// A KubeSchedulerConfiguration, or the word default. Several are compared side by side.
    #[arg(long, value_name = "FILE")]
    scheduler_config: Vec<PathBuf>,
    /// Once the cluster has settled, lose the nodes with this label; may be repeated.
    #[arg(long, value_name = "LABEL=VALUE")]
    lose: Vec<Label>,
    /// Then let so much time pass, and report the peaks and the waits.
    #[arg(long = "for", value_parser = span, value_name = "DURATION")]
    duration: Option<Duration>,
    /// Find the fewest nodes of this pool of the profile that suffice.
    #[arg(long, value_name = "POOL")]
    size: Option<String>,
    /// A pod that waits longer than this, for a node or to be created, does not fit.
    #[arg(long, default_value = "1m", value_parser = span, value_name = "DURATION")]
    max_wait: Duration,
    /// Decides names, and ties between nodes. The same input and seed give the same answer.
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// The form of the answer.
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    output: Output,
    /// Also write the plan as one self-contained page.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    release: release::ServerFlags,
}

/// All that the plans of one command have in common.
struct Planner {
    options: Options,
    scenario: Scenario,
    pool: Option<Pool>,
    seed: u64,
}

pub(crate) fn run(flags: &Flags) -> Result<ExitCode> {
    check_folder_of("html", flags.html.as_deref())?;
    let planner = Planner::new(flags)?;

    let mut schedulers = Vec::new();
    for path in &flags.scheduler_config {
        schedulers.push((path.display().to_string(), scheduler_config(path)?));
    }
    if schedulers.is_empty() {
        schedulers.push(Default::default());
    }

    let report = Report::new(planner.plan_each(schedulers)?);
    if let Some(path) = &flags.html {
        std::fs::write(path, report.html())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }

    print(&match flags.output {
        Output::Text => report.text(style()),
        Output::Json => report.json(),
    })?;
    Ok(u8::from(!report.fits()).into())
}

impl Planner {
    fn new(flags: &Flags) -> Result<Self> {
        let manifests = skiff_files::read_all_manifests(&flags.filename)?;

        let mut options = Options::default();
        flags.release.apply_to(&mut options)?;
        flags.simulation.apply_to(&mut options)?;
        options.journal = false;
        options.lean = true;
        options.snapshot = flags
            .snapshot
            .as_deref()
            .map(super::snapshot::read)
            .transpose()?;

        // Only a policy or a stand-in could tell whether a pod has its token.
        let is_policy = |manifest: &skiff_files::Manifest| {
            manifest
                .text("/apiVersion")
                .starts_with("admissionregistration.k8s.io/")
                && manifest.text("/kind").ends_with("AdmissionPolicy")
        };
        options.omits_tokens = options.snapshot.is_none()
            && !options.profile.writes_stand_ins()
            && !manifests.iter().any(is_policy);

        // Plain nodes stand in for a profile's empty pools, and would hide that those are needed.
        let has_pools = options.profile.pools().next().is_some();
        if has_pools && !options.nodes_besides_imported {
            options.nodes = 0;
        }

        let scenario = Scenario {
            manifests: manifests.into(),
            lose: flags.lose.clone(),
            duration: flags.duration,
            max_wait: flags.max_wait,
            has_snapshot: options.snapshot.is_some(),
            has_curves: options.profile.has_curves(),
            extent: Extent::Whole,
        };
        let pool = flags.size.as_deref().map(|name| pool(&options, name));

        Ok(Self {
            pool: pool.transpose()?,
            options,
            scenario,
            seed: flags.seed,
        })
    }

    /// A simulation has one thread, so the schedulers are tried side by side.
    fn plan_each(&self, schedulers: Vec<(String, SchedulerConfig)>) -> Result<Vec<Plan>> {
        // It draws only on a terminal.
        let bars = MultiProgress::new();

        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for (title, scheduler) in schedulers {
                let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
                let bar = bars.add(bar);
                threads.push(scope.spawn(move || self.plan(title, &scheduler, &bar)));
            }

            let plans = threads.into_iter().map(|thread| match thread.join() {
                Ok(plan) => Ok(plan?),
                Err(_) => bail!("a simulation has crashed"),
            });
            plans.collect()
        })
    }

    fn plan(
        &self,
        title: String,
        scheduler: &SchedulerConfig,
        bar: &ProgressBar,
    ) -> Result<Plan, skiff_plan::Error> {
        let mut options = self.options.clone();
        options.scheduler_config = scheduler.clone();
        let prefix = if title.is_empty() {
            String::new()
        } else {
            format!("{title}: ")
        };

        let mut plan = match &self.pool {
            None => self.simulate(options, Extent::Whole, prefix, bar)?,
            Some(pool) => skiff_plan::fewest_nodes(pool, |count, extent| {
                options.profile.resize_pool(&pool.name, count);
                let prefix = format!("{prefix}with {count} in pool {}: ", pool.name);
                self.simulate(options.clone(), extent, prefix, bar)
            })?,
        };
        plan.title = title;
        Ok(plan)
    }

    fn simulate(
        &self,
        options: Options,
        extent: Extent,
        prefix: String,
        bar: &ProgressBar,
    ) -> Result<Plan, skiff_plan::Error> {
        let scenario = Scenario {
            extent,
            ..self.scenario.clone()
        };
        let bar = bar.clone();
        let progress = move |what: String| bar.set_message(format!("{prefix}{what}"));
        progress("starting the cluster".into());

        let plan = skiff_cluster::simulate(options, self.seed, move |connection| async move {
            skiff_plan::run(connection, &scenario, &progress).await
        });
        plan.map_err(|error| skiff_plan::Error::Cluster(error.into()))?
    }
}

fn scheduler_config(path: &Path) -> Result<SchedulerConfig> {
    if path == Path::new("default") {
        return Ok(SchedulerConfig::default());
    }
    Ok(SchedulerConfig::read(path)?)
}

fn pool(options: &Options, name: &str) -> Result<Pool> {
    let pools = || options.profile.pools();
    let Some((_, count, zones)) = pools().find(|(known, ..)| *known == name) else {
        let names: Vec<_> = pools().map(|(name, ..)| name).collect();
        match &names[..] {
            [] => bail!("there is no pool {name:?} to size; describe one in --profile"),
            _ => bail!(
                "there is no pool {name:?} to size; the profile has {}",
                names.join(", ")
            ),
        }
    };

    Ok(Pool {
        name: name.into(),
        count,
        zones,
    })
}

fn span(text: &str) -> Result<Duration, &'static str> {
    let span = duration(text)?;
    let is_allowed = (Duration::from_secs(1)..=LONGEST_SPAN).contains(&span);
    is_allowed
        .then_some(span)
        .ok_or("write a duration from 1s to a year")
}
