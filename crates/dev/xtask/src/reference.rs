//! Gets Kubernetes' own programs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use skiff_release::Version;

/// The folder with a release's control plane, and with the `further` programs that `scripts/reference` can build.
pub(crate) fn programs(version: Version, further: &[&str]) -> Result<PathBuf> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../scripts/reference");
    let output = Command::new(script)
        .arg(version.to_string())
        .args(further)
        .stderr(Stdio::inherit())
        .output()?;

    ensure!(output.status.success(), "cannot get Kubernetes {version}");
    Ok(Path::new(str::from_utf8(&output.stdout)?.trim()).join("bin"))
}
