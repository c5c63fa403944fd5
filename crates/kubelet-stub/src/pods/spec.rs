//! A pod's spec, reduced to what the state machine decides on and free of what differs within a
//! template.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use serde::{Deserialize, Serialize};
use skiff_meta::Quantity;
use skiff_rules::node_affinity::NodeSelector;
use skiff_rules::requests::{self, Lifetime};
use skiff_rules::taints::Toleration;
use skiff_runtime::{Labels, Text};

use super::handlers::{Hooks, Probe};
use super::restart::{Restart, RestartAction, RestartRule};
use crate::runtime::Purpose;
use crate::sharing;
use crate::sharing::fingerprint;
use crate::sources::{Certificates, Env, EnvFrom, Need, VolumeSpec};

/// Admission adds a volume of this name and five random letters to nearly every pod.
pub(super) const TOKEN_VOLUME: &str = "kube-api-access-";

#[derive(PartialEq)]
pub(crate) struct Spec {
    /// In the order in which they start: init containers and sidecars, regular ones, ephemeral
    /// ones.
    pub(crate) containers: Box<[Container]>,
    pub(crate) host_network: bool,
    restart: Restart,
    pub(crate) needs: Box<[Need]>,
    pub(super) readiness_gates: Box<[Text]>,
    pub(super) grace_seconds: i64,
    pub(super) deadline_seconds: Option<i64>,
    pub(super) demand: Demand,
    /// The pod-level ones.
    pub(super) resources: Resources,
    pub(super) overhead: Amounts,
    /// Those of its volumes that hold certificates.
    pub(crate) certificates: Box<[Certificates]>,
    pub(super) node_selector: Labels,
    pub(super) node_affinity: Option<NodeSelector>,
    pub(super) tolerations: Box<[Toleration]>,
    pub(super) os: Option<Text>,
}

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
    restart_policy: Option<Restart>,
    restart_policy_rules: Box<[RestartRule]>,
    /// The image volumes that it mounts, each as a container of its name that has only that image.
    #[serde(skip)]
    pub(super) image_volumes: Box<[Container]>,
    command: Words,
    args: Words,
    // These three are emptied into `Spec::needs`.
    env: Vec<Env>,
    env_from: Vec<EnvFrom>,
    volume_devices: Vec<Mount>,
}

/// All that is kept of a command or its arguments.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(from = "Vec<String>")]
enum Words {
    #[default]
    None,
    Brief,
    /// They have a word with which people keep a container alive.
    Idling,
}

impl From<Vec<String>> for Words {
    fn from(words: Vec<String>) -> Self {
        let mut parts = words
            .iter()
            .flat_map(|word| word.split(|c: char| !c.is_ascii_alphanumeric()));
        let idles = parts.any(|part| matches!(part, "sleep" | "tail" | "pause" | "while"));
        if idles {
            Self::Idling
        } else if words.is_empty() {
            Self::None
        } else {
            Self::Brief
        }
    }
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
        self.command.max(self.args) == Words::Brief
            && self.ports.is_empty()
            && self.readiness_probe.is_none()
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

    fn find_image_volumes(&mut self, volumes: &[VolumeSpec]) {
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

const SHARED_SLOTS: usize = 4096;

thread_local! {
    /// Recently seen specs, by the fingerprint of their containers.
    static SHARED: RefCell<Vec<Weak<Spec>>> = RefCell::new((0..SHARED_SLOTS).map(|_| Weak::new()).collect());
}

impl Spec {
    /// Lets the pods of one template share one copy of their spec.
    pub(super) fn shared(self) -> Arc<Self> {
        SHARED.with_borrow_mut(|specs| {
            let slot = &mut specs[fingerprint(&self.containers) as usize % SHARED_SLOTS];
            if let Some(known) = slot.upgrade().filter(|known| **known == self) {
                return known;
            }

            let spec = Arc::new(self);
            *slot = Arc::downgrade(&spec);
            spec
        })
    }

    /// A container's own policy goes before the pod's. A sidecar's only marks it as one.
    pub(crate) fn restart_of(&self, container: &Container) -> Restart {
        let own = container
            .restart_policy
            .filter(|_| container.role != Role::Sidecar);
        own.unwrap_or(self.restart)
    }

    pub(crate) fn container(&self, name: &str) -> Option<&Container> {
        self.containers
            .iter()
            .find(|container| *container.name == *name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WireSpec {
    #[serde(deserialize_with = "sharing::read")]
    pub(super) node_name: Text,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    ephemeral_containers: Vec<Container>,
    volumes: Vec<VolumeSpec>,
    host_network: bool,
    restart_policy: Restart,
    readiness_gates: Vec<ReadinessGate>,
    termination_grace_period_seconds: Option<i64>,
    active_deadline_seconds: Option<i64>,
    resources: Resources,
    overhead: Amounts,
    node_selector: Labels,
    affinity: Affinity,
    tolerations: Box<[Toleration]>,
    os: Option<Os>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReadinessGate {
    condition_type: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
}

#[derive(Default, Deserialize)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<NodeSelector>,
}

#[derive(Deserialize)]
struct Os {
    name: Text,
}

impl WireSpec {
    /// Drops the token volume, and leaves its mounts under the bare prefix.
    pub(super) fn take_token_suffix(&mut self) -> Option<[u8; 5]> {
        let suffix = |volume: &VolumeSpec| {
            volume
                .name
                .strip_prefix(TOKEN_VOLUME)?
                .as_bytes()
                .try_into()
                .ok()
        };
        let volume = self.volumes.remove(
            self.volumes
                .iter()
                .position(|volume| suffix(volume).is_some())?,
        );

        let containers = self.init_containers.iter_mut().chain(&mut self.containers);
        let mounts = containers.flat_map(|container| &mut container.volume_mounts);
        mounts
            .filter(|mount| *mount.name == *volume.name)
            .for_each(|mount| mount.name = TOKEN_VOLUME.into());
        suffix(&volume)
    }
}

impl From<WireSpec> for Spec {
    fn from(mut wire: WireSpec) -> Self {
        for init in &mut wire.init_containers {
            init.role = if init.restart_policy == Some(Restart::Always) {
                Role::Sidecar
            } else {
                Role::Init
            };
        }

        for container in &mut wire.ephemeral_containers {
            container.role = Role::Ephemeral;
        }

        let lists = [
            wire.init_containers,
            wire.containers,
            wire.ephemeral_containers,
        ];
        let mut containers: Box<[_]> = lists.into_iter().flatten().collect();

        // As on a real node, a volume that no container uses is not set up.
        let uses = containers.iter().flat_map(|container| {
            container
                .volume_mounts
                .iter()
                .chain(&container.volume_devices)
        });
        wire.volumes
            .retain(|volume| uses.clone().any(|mount| *mount.name == *volume.name));

        for container in &mut containers {
            container.find_image_volumes(&wire.volumes);
        }
        let certificates = wire
            .volumes
            .iter_mut()
            .flat_map(VolumeSpec::take_certificates)
            .collect();

        let mut needs: Vec<_> = wire
            .volumes
            .into_iter()
            .flat_map(VolumeSpec::needs)
            .collect();
        for Container {
            name,
            env,
            env_from,
            volume_devices,
            ..
        } in &mut containers
        {
            needs.extend(Need::of_environment(
                name,
                std::mem::take(env_from),
                std::mem::take(env),
            ));
            *volume_devices = Vec::new();
        }

        Self {
            demand: demand(&containers, &wire.resources.requests, &wire.overhead),
            resources: wire.resources,
            overhead: wire.overhead,
            certificates,
            containers,
            host_network: wire.host_network,
            restart: wire.restart_policy,
            needs: needs.into(),
            readiness_gates: wire
                .readiness_gates
                .into_iter()
                .map(|gate| gate.condition_type)
                .collect(),
            grace_seconds: wire.termination_grace_period_seconds.unwrap_or(30),
            deadline_seconds: wire.active_deadline_seconds,
            node_selector: wire.node_selector,
            node_affinity: wire.affinity.node_affinity.required,
            tolerations: wire.tolerations,
            os: wire.os.map(|os| os.name),
        }
    }
}

/// By resource: thousandths of a processor, whole units of everything else.
pub(super) type Demand = Box<[(Box<str>, i64)]>;

/// The pod's effective requests, and its own place among the node's pods.
fn demand(containers: &[Container], whole_pod: &Amounts, overhead: &Amounts) -> Demand {
    fn parse(list: &Amounts) -> BTreeMap<&str, i64> {
        list.iter()
            .map(|(name, text)| (&**name, amount(name, text)))
            .collect()
    }

    let containers = containers
        .iter()
        .map(|container| (container.lifetime(), parse(&container.resources.requests)));
    let total = requests::effective(containers, &parse(whole_pod), &parse(overhead));

    [("pods", 1)]
        .into_iter()
        .chain(total)
        .map(|(name, amount)| (name.into(), amount))
        .collect()
}

/// Thousandths of a processor, and whole units of anything else.
pub(crate) fn amount(resource: &str, text: &str) -> i64 {
    text.parse().map_or(
        0,
        if resource == "cpu" {
            Quantity::milli
        } else {
            Quantity::whole
        },
    )
}
