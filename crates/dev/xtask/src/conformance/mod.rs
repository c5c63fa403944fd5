//! Runs Kubernetes' conformance tests, and holds the results to `tests/conformance/left-out.txt`.
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod ginkgo;
mod left_out;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use skiff_release::Version;

use self::ginkgo::Ginkgo;
use self::left_out::Instead;
use crate::reference;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(value_enum, default_value_t = Cluster::Simulated)]
    cluster: Cluster,
    /// Only the tests whose names contain this.
    #[arg(long, default_value = "")]
    focus: String,
    /// The skiff to test.
    #[arg(long)]
    skiff: PathBuf,
    /// Where the report and the log go.
    #[arg(long, default_value = "target/conformance")]
    output: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Cluster {
    /// `skiff up` with simulated nodes, where every test that is not left out must pass.
    Simulated,
    /// `skiff up` with one real node, where those that the list sends there must pass.
    RealNode,
    /// Kubernetes' control plane with the same simulated nodes, where none that is left out may pass.
    Kubernetes,
}

impl Cluster {
    fn runs(self, instead: Option<&Instead>) -> bool {
        match self {
            Self::Simulated => instead.is_none(),
            Self::RealNode => instead == Some(&Instead::RealNode),
            Self::Kubernetes => instead.is_some(),
        }
    }

    fn command(self) -> Command {
        let control_plane = match self {
            Self::Simulated => "skiff",
            Self::Kubernetes => "kubernetes",
            Self::RealNode => return Command::new(tests().join("conformance/real-node")),
        };

        let mut command = Command::new(tests().join("suites/isolated"));
        command.arg("own");
        command.arg(tests().join("conformance/simulated"));
        command.arg(control_plane);
        command
    }

    /// The tests mostly wait. On a real node, many at once would make each other's probes time out.
    fn processes(self) -> usize {
        match self {
            Self::RealNode => 8,
            Self::Simulated => 24,
            Self::Kubernetes => 64,
        }
    }

    fn programs(self) -> &'static [&'static str] {
        match self {
            Self::RealNode => &["e2e.test", "ginkgo", "agnhost", "sample-apiserver"],
            _ => &["e2e.test", "ginkgo"],
        }
    }
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let cluster = options.cluster;
    let skiff = options.skiff.canonicalize();
    let ginkgo = Ginkgo {
        skiff: skiff.with_context(|| format!("cannot find {}", options.skiff.display()))?,
        programs: reference::programs(Version::NEWEST, cluster.programs())?,
        output: std::path::absolute(&options.output)?,
    };

    let all = ginkgo.list()?;
    let selected = select(&all, options)?;
    eprintln!(
        "running {} of {} tests; the log is {}/log",
        selected.len(),
        all.len(),
        options.output.display()
    );
    let outcomes = ginkgo.run(cluster.command(), &selected, cluster.processes())?;
    ensure!(outcomes.len() == selected.len(), "the report lacks tests");

    let passed = outcomes.iter().filter(|it| it.has_passed()).count();
    println!("{passed} of {} tests passed", outcomes.len());

    let must_pass = cluster != Cluster::Kubernetes;
    let mut is_as_listed = true;
    for outcome in outcomes.iter().filter(|it| it.has_passed() != must_pass) {
        println!("{}", outcome.explain());
        is_as_listed = false;
    }
    ensure!(is_as_listed, "that is not what left-out.txt says");
    Ok(())
}

fn select(all: &[String], options: &Options) -> Result<Vec<String>> {
    let list = tests().join("conformance/left-out.txt");
    let text = std::fs::read_to_string(&list)?;
    let left_out = left_out::parse(&text).context("cannot read left-out.txt")?;
    if let Some(name) = left_out
        .keys()
        .find(|name| !all.iter().any(|it| it == *name))
    {
        bail!("left-out.txt names a test that the suite lacks: {name}");
    }

    let mut selected = all.to_vec();
    selected.retain(|name| options.cluster.runs(left_out.get(name.as_str())));
    selected.retain(|name| name.contains(&options.focus));
    ensure!(!selected.is_empty(), "no test of this cluster is in focus");
    Ok(selected)
}

fn tests() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../tests")
}
