//! Runs other projects' test suites on Kubernetes and on skiff, and compares them spec by spec.
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod list;
mod reports;
mod sides;
mod table;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::sides::{Runner, Side};
use self::table::Comparison;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The suites to run, by the start of their names. Without any, all of them.
    names: Vec<String>,
    /// The skiff to test.
    #[arg(long)]
    skiff: PathBuf,
    /// Where reports and logs go, in a folder for each suite and side.
    #[arg(long, default_value = "target/suites")]
    output: PathBuf,
    /// Take Kubernetes' results from an earlier run, where there is one.
    #[arg(long)]
    reuse_kubernetes: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let suites = list::select(&options.names)?;
    let runner = Runner::new(&options.skiff, &options.output)?;

    // All builds come first, so that none competes with a timed run.
    for suite in &suites {
        eprintln!("preparing {}", suite.name);
        runner.prepare(suite)?;
    }

    let mut comparisons = Vec::new();
    for suite in &suites {
        if !(options.reuse_kubernetes && runner.has_run(suite, Side::Kubernetes)) {
            runner.run(suite, Side::Kubernetes)?;
        }
        runner.run(suite, Side::Skiff)?;

        let kubernetes = runner.results(suite, Side::Kubernetes)?;
        let skiff = runner.results(suite, Side::Skiff)?;
        let comparison = Comparison::new(&suite.name, &kubernetes, &skiff);
        eprint!("{}", comparison.details());
        comparisons.push(comparison);
    }

    print!("{}", table::render(&comparisons));
    let failed: Vec<_> = comparisons
        .iter()
        .filter(|each| !each.holds())
        .map(Comparison::suite)
        .collect();
    ensure!(
        failed.is_empty(),
        "{} failed; the logs are under {}",
        failed.join(", "),
        options.output.display()
    );
    Ok(())
}
