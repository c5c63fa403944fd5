//! `--kubernetes-version`, `--feature-gates` and `--runtime-config`.

use anyhow::Result;
use skiff_release::{Release, Settings, Version};
use skiff_runtime::Connection;

use crate::flags::boolean;

/// Those of every component.
#[derive(clap::Args)]
#[group(id = "release")]
pub(crate) struct Flags {
    /// The release to play, from 1.34 to 1.37 [default: $SKIFF_KUBERNETES_VERSION, else the cluster's own, else the newest]
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<Version>,
    /// Kubernetes' name for the same, which comes first.
    #[arg(long, value_parser = emulated_version, value_name = "VERSION")]
    emulated_version: Option<Version>,
    /// Switch features on and off, such as ImageVolume=true or AllBeta=true.
    #[arg(long, value_delimiter = ',', value_parser = gate, value_name = "NAME=BOOL")]
    feature_gates: Vec<(String, bool)>,
}

/// Those of a command that runs an apiserver.
#[derive(clap::Args)]
pub(crate) struct ServerFlags {
    #[command(flatten)]
    release: Flags,
    /// Switch API versions on and off, such as resource.k8s.io/v1beta2=true or api/beta=true.
    #[arg(long, value_delimiter = ',', value_parser = api_version, value_name = "VERSION=BOOL")]
    runtime_config: Vec<(String, bool)>,
}

impl Flags {
    pub(crate) fn settings(&self) -> Result<Settings> {
        let version = self.emulated_version.or(self.kubernetes_version);
        Ok(Settings {
            version: skiff_cluster::version_or_variable(version)?,
            feature_gates: named(&self.feature_gates),
            runtime_config: Vec::new(),
        })
    }
}

impl ServerFlags {
    pub(crate) fn apply_to(&self, options: &mut skiff_cluster::Options) -> Result<()> {
        let settings = self.settings()?;
        options.kubernetes_version = settings.version;
        options.feature_gates = settings.feature_gates;
        options.runtime_config = settings.runtime_config;
        Ok(())
    }

    pub(crate) fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            runtime_config: named(&self.runtime_config),
            ..self.release.settings()?
        })
    }
}

/// For a component in a process of its own. Unless it is given a version, it waits for its apiserver to name one.
pub(crate) async fn of_client(mut settings: Settings, connection: &Connection) -> Result<Release> {
    if settings.version.is_none() {
        settings.version = Some(connection.wait_for_version().await);
    }

    if connection.has_clock().await {
        anyhow::bail!(
            "this cluster takes no separate component: {}",
            crate::commands::clock::NEEDS_ONE_PROCESS
        );
    }

    let release = settings.resolve(None)?;
    log_inert_gates(release);
    Ok(release)
}

pub(crate) fn log_inert_gates(release: Release) {
    let names: Vec<_> = release.inert_gates().map(|gate| gate.name()).collect();
    if !names.is_empty() {
        tracing::info!(
            "these feature gates do nothing, because they concern parts that skiff does not have: {}",
            names.join(" ")
        );
    }
}

/// Launchers pass an empty list as one empty item.
fn named(items: &[(String, bool)]) -> Vec<(String, bool)> {
    let named = items.iter().filter(|(name, _)| !name.is_empty());
    named.cloned().collect()
}

/// `kube` is the only component that Kubernetes' own programs have.
fn emulated_version(text: &str) -> Result<Version, skiff_release::UnknownVersion> {
    text.trim_start_matches("kube=").parse()
}

pub(crate) fn gate(text: &str) -> Result<(String, bool), String> {
    if text.trim().is_empty() {
        return Ok(Default::default());
    }

    let (name, value) = text
        .split_once('=')
        .ok_or("write NAME=true or NAME=false")?;
    let name = name.trim().trim_start_matches("kube:");
    Ok((name.into(), boolean(value.trim())?))
}

/// A bare name switches on.
fn api_version(text: &str) -> Result<(String, bool), String> {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    let is_on = value.is_empty() || boolean(value.trim())?;
    Ok((name.trim().into(), is_on))
}
