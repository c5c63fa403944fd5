//! Runs Kubernetes' end-to-end suite through Ginkgo, and reads its report.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde::Deserialize;
use tempfile::TempDir;

/// A run takes about twenty minutes, and a test that fails may first wait for fifteen.
const TIME_LIMIT: &str = "90m";
const REPORT: &str = "report.json";

pub(super) struct Ginkgo {
    /// The folder with `ginkgo`, `e2e.test` and Kubernetes' control plane.
    pub(super) programs: PathBuf,
    pub(super) skiff: PathBuf,
    /// Gets the log and the report.
    pub(super) output: PathBuf,
}

/// What became of one test.
pub(super) struct Outcome {
    pub(super) name: String,
    /// Ginkgo's word, such as `passed`, `failed` or `skipped`.
    state: String,
    message: String,
}

impl Outcome {
    pub(super) fn has_passed(&self) -> bool {
        self.state == "passed"
    }

    pub(super) fn explain(&self) -> String {
        let cause = self.message.lines().next().unwrap_or_default();
        format!("{}: {}\n  {cause}", self.state, self.name)
    }
}

impl Ginkgo {
    /// The names of all conformance tests.
    pub(super) fn list(&self) -> Result<Vec<String>> {
        let mut command = Command::new(self.programs.join("ginkgo"));
        command.arg("--dry-run");

        let outcomes = self.report_of(command)?.into_iter();
        let selected = outcomes.filter(Outcome::has_passed);
        Ok(selected.map(|outcome| outcome.name).collect())
    }

    /// `cluster` is a command that starts one, and then runs its further arguments.
    pub(super) fn run(
        &self,
        mut cluster: Command,
        names: &[String],
        processes: usize,
    ) -> Result<Vec<Outcome>> {
        cluster.arg("ginkgo").arg(format!("--procs={processes}"));
        for name in names {
            cluster.arg(format!("--focus={}$", regex_syntax::escape(name)));
        }

        let mut outcomes = self.report_of(cluster)?;
        outcomes.retain(|outcome| names.contains(&outcome.name));
        Ok(outcomes)
    }

    fn report_of(&self, mut ginkgo: Command) -> Result<Vec<Outcome>> {
        fs::create_dir_all(&self.output)?;
        let log = File::create(self.output.join("log"))?;
        let report = self.output.join(REPORT);
        // So that an earlier run's is never read.
        fs::write(&report, "")?;

        let scratch = TempDir::new()?;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::iter::once(self.programs.clone()).chain(std::env::split_paths(&path));

        // The exit status says nothing that the report does not.
        ginkgo
            .args([
                "--no-color",
                "--silence-skips",
                "--label-filter=Conformance",
            ])
            .args(["--timeout", TIME_LIMIT])
            .args(["--json-report", REPORT, "--output-dir"])
            .args([&self.output, &self.programs.join("e2e.test")])
            .args(["--", "--provider=skeleton", "--dump-logs-on-failure=false"])
            .env("PATH", std::env::join_paths(path)?)
            .env("SKIFF_BINARY", &self.skiff)
            .env("HOME", scratch.path())
            .env_remove("SKIFF_KUBERNETES_VERSION")
            .current_dir(scratch.path())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .status()?;

        read_report(&report)
            .with_context(|| format!("the suite did not end; see {}/log", self.output.display()))
    }
}

fn read_report(path: &Path) -> Result<Vec<Outcome>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Suite {
        spec_reports: Vec<Spec>,
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Spec {
        container_hierarchy_texts: Option<Vec<String>>,
        leaf_node_type: String,
        leaf_node_text: String,
        state: String,
        #[serde(default)]
        failure: Failure,
    }

    #[derive(Default, Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Failure {
        message: String,
    }

    let [suite]: [Suite; 1] = serde_json::from_slice(&fs::read(path)?)?;
    let specs = suite.spec_reports.into_iter();
    let tests = specs.filter(|spec| spec.leaf_node_type == "It");

    let outcomes = tests.map(|spec| {
        let mut words = spec.container_hierarchy_texts.unwrap_or_default();
        words.push(spec.leaf_node_text);
        words.retain(|text| !text.is_empty());
        Outcome {
            name: words.join(" "),
            state: spec.state,
            message: spec.failure.message,
        }
    });
    Ok(outcomes.collect())
}
