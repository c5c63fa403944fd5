//! A pod's spec, reduced to what the state machine decides on and free of what differs within a
//! template.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use serde::Deserialize;
use skiff_meta::Quantity;
use skiff_rules::node_affinity::NodeSelector;
use skiff_rules::requests;
use skiff_rules::taints::Toleration;
use skiff_runtime::{Labels, Text};

use super::claims::PodClaim;
use super::container::{Amounts, Container, Resources, Role};
use super::restart::Restart;
use crate::sharing;
use crate::sharing::fingerprint;
use crate::sources::needs::{Need, VolumeSpec};
use crate::sources::projections::Certificates;

/// Admission adds a volume of this name and five random letters to nearly every pod.
pub(super) const TOKEN_VOLUME: &str = "kube-api-access-";

const SYSTEM_CRITICAL_PRIORITY: i32 = 2_000_000_000;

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
    pub(super) priority: i32,
    pub(crate) service_account: Text,
    /// It mounts a token otherwise than admission does for it.
    pub(super) has_own_token: bool,
    pub(crate) resource_claims: Box<[PodClaim]>,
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

    /// A node neither evicts such a pod nor refuses it under pressure.
    pub(super) fn is_critical(&self) -> bool {
        self.priority >= SYSTEM_CRITICAL_PRIORITY
    }

    pub(super) fn is_best_effort(&self) -> bool {
        let containers = self.containers.iter().map(|it| &it.resources);
        let mut amounts = containers
            .chain([&self.resources])
            .flat_map(|it| it.requests.iter().chain(&it.limits));
        !amounts.any(|(name, text)| matches!(&**name, "cpu" | "memory") && amount(name, text) > 0)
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
    priority: i32,
    #[serde(deserialize_with = "sharing::read")]
    service_account_name: Text,
    resource_claims: Box<[PodClaim]>,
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
            container.read_command();
        }

        let has_own_token = wire.volumes.iter().any(VolumeSpec::has_token);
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
            priority: wire.priority,
            has_own_token,
            service_account: wire.service_account_name,
            resource_claims: wire.resource_claims,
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
