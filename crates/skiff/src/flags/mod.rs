//! Flags that several commands share, and Go's conventions for their values.

pub(crate) mod access;
pub(crate) mod component;
pub(crate) mod inert;
pub(crate) mod logging;
pub(crate) mod real_node;
pub(crate) mod release;
pub(crate) mod serving_certificate;
pub(crate) mod simulation;
pub(crate) mod status_port;
pub(crate) mod store;
pub(crate) mod target;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use clap::ArgAction;

pub(crate) fn boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("write true or false"),
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    skiff_meta::time::parse_duration(text)
        .and_then(|signed| Duration::try_from(signed).ok())
        .ok_or("write a duration such as 30s or 1h30m")
}

pub(crate) fn host(text: &str) -> Result<String, &'static str> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || letter == '-';
    let is_label = |label: &str| !label.is_empty() && label.chars().all(is_allowed);
    let name = text.strip_prefix("*.").unwrap_or(text);

    if text.parse::<IpAddr>().is_ok() || name.split('.').all(is_label) {
        Ok(text.into())
    } else {
        Err("write a DNS name or an IP address")
    }
}

/// The contents of the file that a flag names.
pub(crate) fn read(flag: &str, path: &Path) -> anyhow::Result<Vec<u8>> {
    std::fs::read(path)
        .map_err(|error| anyhow::anyhow!("cannot read {}: {error}; check --{flag}", path.display()))
}

/// The same for a flag that may be left out.
pub(crate) fn read_optional(flag: &str, path: Option<&Path>) -> anyhow::Result<Option<Vec<u8>>> {
    path.map(|path| read(flag, path)).transpose()
}

/// Fails before any work is done if a flag names an output file that could not be written.
pub(crate) fn check_folder_of(flag: &str, file: Option<&Path>) -> anyhow::Result<()> {
    if let Some(folder) = file.and_then(Path::parent) {
        // The parent of a bare name is the empty path.
        let exists = Path::new(".").join(folder).is_dir();
        anyhow::ensure!(
            exists,
            "there is no folder {}; check --{flag}",
            folder.display()
        );
    }
    Ok(())
}

/// Shared by `up`, `run` and `apiserver`.
#[derive(clap::Args)]
pub(crate) struct FaultSwitch {
    /// Let administrators make requests go wrong, with `skiff fault`.
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    pub(crate) enable_faults: bool,
}

/// Shared by `up` and `run`.
#[derive(clap::Args)]
pub(crate) struct ClockSwitch {
    /// Let administrators advance the cluster's time, with `skiff clock`. The cluster then runs on one thread.
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    pub(crate) enable_clock: bool,
}

/// Shared by `up`, `run` and `apiserver`.
#[derive(clap::Args)]
pub(crate) struct Routes {
    /// Send webhook calls, API requests and port-forwards for a Service to this address; may be repeated.
    #[arg(long, value_parser = route, value_name = "NAMESPACE/NAME=HOST:PORT")]
    service_route: Vec<(String, (String, u16))>,
}

impl Routes {
    pub(crate) fn into_map(self) -> BTreeMap<String, (String, u16)> {
        self.service_route.into_iter().collect()
    }
}

fn route(text: &str) -> Result<(String, (String, u16)), &'static str> {
    let read = || {
        let (service, address) = text.split_once('=').filter(|(service, _)| {
            service.split('/').filter(|part| !part.is_empty()).count() == 2
        })?;
        let (host, port) = address
            .rsplit_once(':')
            .filter(|(host, _)| !host.is_empty())?;
        Some((
            service.into(),
            (host.trim_matches(['[', ']']).into(), port.parse().ok()?),
        ))
    };
    read().ok_or("write it like default/injector=127.0.0.1:8443")
}
