//! One container of a pod's spec.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skiff_rules::requests::Lifetime;
use skiff_runtime::Text;

use super::command::Command;
use super::handlers::{Hooks, Probe};
use super::restart::{Restart, RestartAction, RestartRule};
use crate::runtime::Purpose;
use crate::sharing;
use crate::sources::needs::{Env, EnvFrom, VolumeSpec};

#[derive(Clone, Copy, Default, PartialEq, Hash)]
pub(crate) enum Role {
    Init,
    Sidecar,
    #[default]
    Regular,
    Ephemeral,
}

#[derive(Clone, Copy, Default, PartialEq, Hash, Deserialize)]
pub(crate) enum PullPolicy {
    Always,
    #[default]
    IfNotPresent,
    Never,
}

#[derive(Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
    #[serde(deserialize_with = "sharing::read")]
    pub(crate) name: Text,
    #[serde(deserialize_with = "sharing::read")]
    pub(crate) image: Text,
    #[serde(skip)]
    pub(crate) role: Role,
    pub(crate) image_pull_policy: PullPolicy,
    pub(crate) resources: Resources,
    pub(crate) ports: Box<[Port]>,
    pub(super) volume_mounts: Box<[Mount]>,
    pub(super) lifecycle: Option<Box<Hooks>>,
    pub(super) resize_policy: Box<[ResizePolicy]>,
    startup_probe: Option<Box<Probe>>,
    liveness_probe: Option<Box<Probe>>,
    readiness_probe: Option<Box<Probe>>,
    pub(super) restart_policy: Option<Restart>,
    restart_policy_rules: Box<[RestartRule]>,
    /// The image volumes that it mounts, each as a container of its name that has only that image.
    #[serde(skip)]
    pub(super) image_volumes: Box<[Container]>,
    #[serde(skip)]
    pub(crate) program: Command,
    // These two are emptied into that.
    command: Vec<String>,
    args: Vec<String>,
    // These three are emptied into `Spec::needs`.
    pub(super) env: Vec<Env>,
    pub(super) env_from: Vec<EnvFrom>,
    pub(super) volume_devices: Vec<Mount>,
}

/// Quantities by resource.
pub(crate) type Amounts = BTreeMap<Box<str>, Box<str>>;

#[derive(Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Resources {
    pub(crate) requests: Amounts,
    pub(crate) limits: Amounts,
}

#[derive(Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Port {
    pub(crate) container_port: u16,
    pub(super) name: Box<str>,
    pub(super) host_port: u16,
    #[serde(rename = "hostIP")]
    pub(super) host_address: Box<str>,
    pub(super) protocol: Box<str>,
}

#[derive(Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Mount {
    pub(super) name: Box<str>,
    pub(super) mount_path: Box<str>,
    pub(super) read_only: bool,
    pub(super) sub_path_expr: Box<str>,
}

#[derive(PartialEq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ResizePolicy {
    pub(super) resource_name: Box<str>,
    pub(super) restart_policy: Box<str>,
}

impl Container {
    pub(crate) fn probe(&self, purpose: Purpose) -> Option<&Probe> {
        match purpose {
            Purpose::Startup => self.startup_probe.as_deref(),
            Purpose::Liveness => self.liveness_probe.as_deref(),
            Purpose::Readiness => self.readiness_probe.as_deref(),
            Purpose::PostStart | Purpose::PreStop => None,
        }
    }

    /// Whether it is given something to run, and nothing suggests that this lasts.
    pub(crate) fn has_brief_command(&self) -> bool {
        self.program.is_brief && self.ports.is_empty()
    }

    pub(crate) fn has_probe(&self) -> bool {
        self.startup_probe.is_some()
            || self.liveness_probe.is_some()
            || self.readiness_probe.is_some()
    }

    pub(super) fn read_command(&mut self) {
        let mut words = std::mem::take(&mut self.command);
        words.extend(std::mem::take(&mut self.args));
        self.program = Command::read(&words);
    }

    pub(crate) fn is_never_pulled(&self) -> bool {
        self.image_pull_policy == PullPolicy::Never
    }

    /// What the first rule that matches this exit code asks for.
    pub(super) fn action_on(&self, code: i32) -> Option<RestartAction> {
        let mut rules = self.restart_policy_rules.iter();
        rules
            .find(|rule| rule.matches(code))
            .map(|rule| rule.action)
    }

    pub(super) fn can_restart_all(&self) -> bool {
        let mut rules = self.restart_policy_rules.iter();
        rules.any(|rule| rule.action == RestartAction::RestartAllContainers)
    }

    pub(super) fn lifetime(&self) -> Lifetime {
        if self.role == Role::Init {
            Lifetime::Init
        } else {
            Lifetime::Pod
        }
    }

    pub(super) fn find_image_volumes(&mut self, volumes: &[VolumeSpec]) {
        let is_mounted = |volume: &&VolumeSpec| {
            self.volume_mounts
                .iter()
                .any(|mount| *mount.name == *volume.name)
        };
        let images = volumes
            .iter()
            .filter(is_mounted)
            .flat_map(|volume| &volume.image);

        self.image_volumes = images
            .map(|image| Self {
                name: self.name.clone(),
                role: self.role,
                image: image.reference.clone(),
                image_pull_policy: image.pull_policy,
                ..Self::default()
            })
            .collect();
    }

    /// The list that it stands in.
    pub(super) fn list(&self) -> &'static str {
        match self.role {
            Role::Init | Role::Sidecar => "initContainers",
            Role::Regular => "containers",
            Role::Ephemeral => "ephemeralContainers",
        }
    }
}
