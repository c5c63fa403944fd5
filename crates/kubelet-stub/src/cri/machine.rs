//! What a real node says about itself.

use std::fs;

use super::Cri;
use super::client::{answer_within, wire};
use crate::runtime::{MachineInfo, RuntimeError};

const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);

impl Cri {
    pub(super) async fn describe(&self) -> Result<MachineInfo, RuntimeError> {
        let down = |why| RuntimeError::Failed(format!("container runtime is down: {why}"));
        let version = answer_within(TIMEOUT, self.client.runtime().version(wire::Empty {}))
            .await
            .map_err(down)?;
        let status = answer_within(TIMEOUT, self.client.runtime().status(wire::Empty {}))
            .await
            .map_err(down)?
            .status;

        let is_lacking = |it: &wire::Condition| {
            !it.holds && matches!(&*it.kind, "RuntimeReady" | "NetworkReady")
        };
        if let Some(wire::Condition {
            kind,
            reason,
            message,
            ..
        }) = status
            .unwrap_or_default()
            .conditions
            .into_iter()
            .find(is_lacking)
        {
            return Err(RuntimeError::Failed(format!(
                "container runtime not ready: {kind}=false reason:{reason} message:{message}"
            )));
        }

        let disk = rustix::fs::statvfs(&self.folders.root).map_err(std::io::Error::from)?;
        let capacity = [
            ("cpu", std::thread::available_parallelism()?.to_string()),
            ("memory", format!("{}Ki", self.memory / 1024)),
            (
                "ephemeral-storage",
                format!("{}Ki", disk.f_blocks * disk.f_frsize / 1024),
            ),
            ("pods", self.config.max_pods.to_string()),
        ];

        let architecture = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        let info = [
            ("operatingSystem", "linux".into()),
            ("architecture", architecture.into()),
            (
                "containerRuntimeVersion",
                format!("{}://{}", version.name, version.version),
            ),
            ("osImage", fact("/etc/os-release", "PRETTY_NAME=")),
            ("kernelVersion", fact("/proc/sys/kernel/osrelease", "")),
            ("machineID", fact("/etc/machine-id", "")),
            ("bootID", fact("/proc/sys/kernel/random/boot_id", "")),
        ];

        Ok(MachineInfo {
            address: self.address,
            capacity: capacity.map(|(name, amount)| (name.into(), amount)).into(),
            info: info.into(),
        })
    }
}

/// What follows `prefix` on the first line that starts with it, or nothing.
fn fact(file: &str, prefix: &str) -> String {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.lines()
        .find_map(|line| line.strip_prefix(prefix))
        .unwrap_or_default()
        .trim_matches([' ', '"'])
        .into()
}

pub(super) fn memory_bytes() -> Option<i64> {
    Some(
        fact("/proc/meminfo", "MemTotal:")
            .strip_suffix(" kB")?
            .parse::<i64>()
            .ok()?
            * 1024,
    )
}

pub(super) fn has_apparmor() -> bool {
    fact("/sys/module/apparmor/parameters/enabled", "") == "Y"
}
