//! Finds the Go modules of one release, which the `go` command downloads and caches.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use skiff_release::Version;

/// Beside `kubernetes` itself, and all under `k8s.io`.
const LIBRARIES: [&str; 5] = [
    "api",
    "apiextensions-apiserver",
    "apimachinery",
    "client-go",
    "kube-aggregator",
];

pub(crate) struct Modules {
    pub(crate) version: Version,
    folders: BTreeMap<String, PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Download {
    path: String,
    dir: Option<PathBuf>,
    error: Option<String>,
}

impl Modules {
    pub(crate) fn download(version: Version) -> Result<Self> {
        let tag = version.git_version();
        let library_tag = tag.replacen("v1.", "v0.", 1);
        let output = Command::new("go")
            .args(["mod", "download", "-json"])
            .arg(format!("k8s.io/kubernetes@{tag}"))
            .args(LIBRARIES.map(|library| format!("k8s.io/{library}@{library_tag}")))
            .current_dir(std::env::temp_dir())
            .output()
            .context("cannot run go")?;

        let mut folders = BTreeMap::new();
        for download in serde_json::Deserializer::from_slice(&output.stdout).into_iter() {
            let Download { path, dir, error } = download?;
            let Some(dir) = dir else {
                bail!("cannot get {path}: {}", error.unwrap_or_default());
            };
            folders.insert(path.trim_start_matches("k8s.io/").into(), dir);
        }
        Ok(Self { version, folders })
    }

    /// Where a path such as `api/core/v1` lies, whose first segment names a module.
    pub(crate) fn path(&self, path: &str) -> Result<PathBuf> {
        let (module, rest) = path.split_once('/').unwrap_or((path, ""));
        let folder = self.folders.get(module);
        Ok(folder
            .context(format!("go did not get {module}"))?
            .join(rest))
    }

    pub(super) fn read(&self, path: &str) -> Result<String> {
        read(&self.path(path)?)
    }
}

pub(super) fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Sorted. A folder that is missing has none.
pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
