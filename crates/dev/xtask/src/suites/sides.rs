//! Builds a suite, and runs it on one side.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::list::{self, Suite};
use super::reports::{self, Specs};
use crate::reference;

/// A suite that hangs is ended after this long, and its specs count as not passed.
const TIME_LIMIT: &str = "20m";

/// With only loopback, kube-apiserver finds no address to advertise, and refuses loopback as an endpoint.
const KUBE_APISERVER: &str = "#!/bin/sh\nexec \"$0.real\" --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \"$@\"\n";

#[derive(Clone, Copy)]
pub(super) enum Side {
    Kubernetes,
    Skiff,
}

impl Side {
    fn name(self) -> &'static str {
        match self {
            Self::Kubernetes => "kubernetes",
            Self::Skiff => "skiff",
        }
    }
}

pub(super) struct Results {
    pub(super) specs: Specs,
    pub(super) time: Duration,
}

pub(super) struct Runner {
    skiff: PathBuf,
    output: PathBuf,
    cache: PathBuf,
    /// Has a folder of programs for each release and side.
    assets: TempDir,
}

impl Runner {
    pub(super) fn new(skiff: &Path, output: &Path) -> Result<Self> {
        let home = std::env::home_dir().context("there is no home folder for the cache")?;
        Ok(Self {
            skiff: skiff
                .canonicalize()
                .with_context(|| format!("cannot find {}", skiff.display()))?,
            output: std::path::absolute(output)?,
            cache: home.join(".cache/skiff-suites"),
            assets: TempDir::new()?,
        })
    }

    /// Makes the programs of both sides, unless an earlier suite has.
    fn link_programs(&self, suite: &Suite) -> Result<()> {
        let ours = self.assets(suite, Side::Skiff);
        if ours.exists() {
            return Ok(());
        }

        let release = suite.release.to_string();
        let programs = reference::programs(suite.release, &[])?;
        link_kubernetes(&programs, &self.assets(suite, Side::Kubernetes))?;

        // It links the kubectl that it finds on PATH.
        let mut assets = Command::new(&self.skiff);
        assets
            .args(["assets", "--kubernetes-version", &release])
            .arg(ours)
            .env("PATH", programs)
            .stdout(Stdio::null());
        ensure!(assets.status()?.success(), "skiff assets failed");
        Ok(())
    }

    pub(super) fn prepare(&self, suite: &Suite) -> Result<()> {
        self.link_programs(suite)?;

        fs::create_dir_all(self.cache.join(&suite.language))?;
        let mut script = Command::new(list::folder().join(&suite.language).join("suite"));
        let status = self
            .step(&mut script, "prepare", suite)
            .stdout(std::io::stderr())
            .status();
        ensure!(
            status.context("cannot run the suite's script")?.success(),
            "cannot prepare {}",
            suite.name
        );
        Ok(())
    }

    pub(super) fn run(&self, suite: &Suite, side: Side) -> Result<()> {
        eprintln!("running {} on {}", suite.name, side.name());
        let folder = self.folder(suite, side);
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(folder.join("reports"))?;
        let log = File::create(folder.join("log"))?;
        let scratch = TempDir::new()?;

        // unshare ignores gentler signals. When it is killed, so is everything in its namespaces.
        let mut command = Command::new("timeout");
        command.args(["--foreground", "--signal=KILL", TIME_LIMIT]);
        command
            .arg(list::folder().join("isolated"))
            .args([&suite.control_plane, "./suite"]);
        self.step(&mut command, "run", suite)
            .env("KUBEBUILDER_ASSETS", self.assets(suite, side))
            .env("SKIFF_BINARY", &self.skiff)
            .env("SUITE_REPORTS", folder.join("reports"))
            .env("TMPDIR", scratch.path())
            .stdout(log.try_clone()?)
            .stderr(log);

        // The exit status says nothing: some specs fail on Kubernetes too.
        let start = Instant::now();
        command.status().context("cannot run timeout")?;
        Ok(fs::write(
            folder.join("milliseconds"),
            start.elapsed().as_millis().to_string(),
        )?)
    }

    pub(super) fn has_run(&self, suite: &Suite, side: Side) -> bool {
        self.folder(suite, side).join("milliseconds").exists()
    }

    pub(super) fn results(&self, suite: &Suite, side: Side) -> Result<Results> {
        let folder = self.folder(suite, side);
        let milliseconds = fs::read_to_string(folder.join("milliseconds"))?.parse()?;
        Ok(Results {
            specs: reports::read(&folder.join("reports"))?,
            time: Duration::from_millis(milliseconds),
        })
    }

    fn step<'a>(&self, command: &'a mut Command, step: &str, suite: &Suite) -> &'a mut Command {
        command
            .args([step, &suite.name])
            .args(&suite.arguments)
            .current_dir(list::folder().join(&suite.language))
            .env("SUITE_CACHE", self.cache.join(&suite.language))
            .stdin(Stdio::null())
    }

    fn assets(&self, suite: &Suite, side: Side) -> PathBuf {
        self.assets
            .path()
            .join(format!("{}-{}", side.name(), suite.release))
    }

    fn folder(&self, suite: &Suite, side: Side) -> PathBuf {
        self.output.join(&suite.name).join(side.name())
    }
}

/// Makes a folder like that of `skiff assets` from the real `programs`.
fn link_kubernetes(programs: &Path, folder: &Path) -> Result<()> {
    fs::create_dir(folder)?;

    for program in ["etcd", "kube-controller-manager", "kubectl"] {
        symlink(programs.join(program), folder.join(program))?;
    }

    let apiserver = folder.join("kube-apiserver");
    symlink(
        programs.join("kube-apiserver"),
        apiserver.with_extension("real"),
    )?;
    fs::write(&apiserver, KUBE_APISERVER)?;
    Ok(fs::set_permissions(
        apiserver,
        fs::Permissions::from_mode(0o755),
    )?)
}
