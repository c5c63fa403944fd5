//! Pods, reduced to what the controllers decide on.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use skiff_runtime::resources::PODS;
use skiff_runtime::{Condition, Key, Meta, NodeSelector, Term, Text, Time, Toleration, Truth};

use crate::manager::watched;
use crate::{matching, ownership};

pub(crate) const DISRUPTION_TARGET: &str = "DisruptionTarget";

pub(crate) struct Pod {
    pub(crate) metadata: Meta<PodAnnotations>,
    pub(crate) node: Option<Text>,
    /// The node that an unbound pod's affinity names.
    pub(crate) pinned_to: Option<Text>,
    pub(crate) phase: Phase,
    /// `None` while it is not ready.
    pub(crate) ready_since: Option<Time>,
    /// Since when somebody other than its kubelet has marked it for removal.
    pub(crate) targeted_since: Option<Time>,
    /// Of the container that restarted most.
    pub(crate) restarts: u32,
    pub(crate) total_restarts: u32,
    pub(crate) addresses: Box<[Text]>,
    /// Its hostname and subdomain.
    pub(crate) host: Option<Box<(Text, Text)>>,
    pub(crate) named_ports: Box<[Port]>,
    pub(crate) claims: Box<[ClaimUse]>,
    pub(crate) tolerations: Arc<[Toleration]>,
    /// Once it has ended or is being deleted.
    pub(crate) ending: Option<Box<Ending>>,
}

#[derive(Default, Deserialize)]
pub(crate) struct PodAnnotations {
    #[serde(rename = "controller.kubernetes.io/pod-deletion-cost")]
    deletion_cost: Option<Box<str>>,
    #[serde(rename = "batch.kubernetes.io/job-completion-index")]
    pub(crate) index: Option<Box<str>>,
    #[serde(rename = "batch.kubernetes.io/job-index-failure-count")]
    pub(crate) index_failures: Option<Box<str>>,
    #[serde(rename = "batch.kubernetes.io/job-index-ignored-failure-count")]
    pub(crate) ignored_index_failures: Option<Box<str>>,
}

/// The first three are in the order in which surplus pods are deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(crate) enum Phase {
    #[default]
    Pending,
    Unknown,
    Running,
    Succeeded,
    Failed,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Port {
    pub(crate) name: Box<str>,
    pub(crate) protocol: Box<str>,
    pub(crate) container_port: i32,
}

pub(crate) struct ClaimUse {
    pub(crate) name: Text,
    /// The volume's name, if the claim is to be made from its template.
    pub(crate) ephemeral: Option<Box<str>>,
}

pub(crate) struct Ending {
    pub(crate) time: Time,
    pub(crate) evicted: bool,
    /// By container name.
    pub(crate) exit_codes: Vec<(Box<str>, i32)>,
    pub(crate) conditions: Vec<(Box<str>, Truth)>,
}

impl Pod {
    pub(crate) const ENDED: Term = Term::Is("ended");

    pub(crate) fn using_claim(claim: Key) -> Term {
        Term::Refers("claim", claim)
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether it counts as a replica.
    pub(crate) fn is_active(&self) -> bool {
        !self.has_ended() && !self.metadata.is_deleting()
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.ready_since.is_some()
    }

    /// When it will have been ready for `min_ready_seconds`, if that is still to come. Without a wait, a node's clock that
    /// runs ahead does not matter.
    pub(crate) fn matures(&self, min_ready_seconds: i64, now: Time) -> Option<Time> {
        self.ready_since.map(|since| since.plus(min_ready_seconds)).filter(|due| min_ready_seconds > 0 && *due > now)
    }

    pub(crate) fn is_available(&self, min_ready_seconds: i64, now: Time) -> bool {
        self.is_ready() && self.matures(min_ready_seconds, now).is_none()
    }

    pub(crate) fn deletion_cost(&self) -> i32 {
        self.metadata.annotations.deletion_cost.as_deref().and_then(|cost| cost.parse().ok()).unwrap_or(0)
    }

    pub(crate) fn claim_keys(&self) -> Vec<Key> {
        self.claims.iter().map(|claim| Key::new(self.metadata.namespace.clone(), claim.name.clone())).collect()
    }
}

watched!(Pod, PodAnnotations, PODS, terms: |pod| {
    let mut terms = ownership::child_terms(&pod.metadata);
    terms.extend(matching::label_terms(&pod.metadata));
    terms.extend(pod.node.clone().map(Term::Node));
    terms.extend(pod.claim_keys().into_iter().map(Pod::using_claim));
    terms.extend(pod.has_ended().then_some(Pod::ENDED));
    terms
});

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta<PodAnnotations>,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<Text>,
    hostname: Option<Text>,
    subdomain: Text,
    affinity: Affinity,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    volumes: Vec<Volume>,
    tolerations: Vec<Toleration>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Affinity {
    pub(crate) node_affinity: NodeAffinity,
}

#[derive(Default, Deserialize)]
pub(crate) struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub(crate) required: Option<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    ports: Vec<Port>,
    restart_policy: Box<str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: Box<str>,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSource {
    claim_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Phase,
    reason: Box<str>,
    #[serde(rename = "podIPs")]
    addresses: Vec<Address>,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Address {
    ip: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: Box<str>,
    restart_count: u32,
    state: ContainerState,
}

#[derive(Default, Deserialize)]
struct ContainerState {
    terminated: Option<Terminated>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terminated {
    exit_code: i32,
    finished_at: Option<Time>,
}

/// Admission gives these to nearly every pod, so such pods share one copy.
static USUAL_TOLERATIONS: LazyLock<Arc<[Toleration]>> = LazyLock::new(|| {
    let toleration = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    serde_json::from_value(json!([super::NOT_READY, super::UNREACHABLE].map(toleration))).unwrap_or_default()
});

impl<'de> Deserialize<'de> for Pod {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let Wire { metadata, spec, status } = Wire::deserialize(input)?;
        let holding = |kind| Condition::find(&status.conditions, kind).filter(|found| found.status == Truth::True);
        let since = |condition: &Condition| condition.last_transition_time.unwrap_or_default();
        let sidecars = spec.init_containers.into_iter().filter(|container| &*container.restart_policy == "Always");
        let ports = spec.containers.into_iter().chain(sidecars).flat_map(|container| container.ports);
        let claims =
            spec.volumes.into_iter().filter_map(|volume| match (volume.persistent_volume_claim, volume.ephemeral) {
                (Some(source), _) => Some(ClaimUse { name: source.claim_name, ephemeral: None }),
                (_, Some(_)) => Some(ClaimUse {
                    name: format!("{}-{}", metadata.name, volume.name).into(),
                    ephemeral: Some(volume.name),
                }),
                _ => None,
            });
        let pin = spec.affinity.node_affinity.required.filter(|_| spec.node_name.is_none());
        let mut pod = Self {
            pinned_to: pin.as_ref().and_then(NodeSelector::named_node).map(Text::from),
            node: spec.node_name,
            phase: status.phase,
            ready_since: holding("Ready").map(since),
            targeted_since: holding(DISRUPTION_TARGET).filter(|it| &*it.reason != "TerminationByKubelet").map(since),
            restarts: status.container_statuses.iter().map(|container| container.restart_count).max().unwrap_or(0),
            total_restarts: status.containers().fold(0, |sum, container| container.restart_count.saturating_add(sum)),
            addresses: status.addresses.iter().map(|address| address.ip.clone()).collect(),
            host: spec.hostname.map(|hostname| Box::new((hostname, spec.subdomain))),
            named_ports: ports.filter(|port| !port.name.is_empty()).collect(),
            claims: claims.collect(),
            tolerations: if *spec.tolerations == **USUAL_TOLERATIONS {
                USUAL_TOLERATIONS.clone()
            } else {
                spec.tolerations.into()
            },
            ending: None,
            metadata,
        };
        pod.ending = (!pod.is_active()).then(|| Box::new(status.ending(&pod.metadata)));
        Ok(pod)
    }
}

impl Status {
    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.container_statuses.iter().chain(&self.init_container_statuses)
    }

    fn ending(&self, pod: &Meta<PodAnnotations>) -> Ending {
        let finishes = self.container_statuses.iter().map(|container| container.state.terminated.as_ref()?.finished_at);
        let finished = finishes.collect::<Option<Vec<_>>>().and_then(|times| times.into_iter().max());
        let unready = Condition::find(&self.conditions, "Ready").filter(|ready| ready.status == Truth::False);
        let deleted =
            pod.deletion_timestamp.map(|due| due.plus(pod.deletion_grace_period_seconds.unwrap_or(0).saturating_neg()));
        let exit = |container: &ContainerStatus| {
            Some((container.name.clone(), container.state.terminated.as_ref()?.exit_code))
        };
        Ending {
            time: finished
                .or(unready.and_then(|it| it.last_transition_time))
                .or(deleted)
                .or(pod.creation_timestamp)
                .unwrap_or_default(),
            evicted: &*self.reason == "Evicted",
            exit_codes: self.containers().filter_map(exit).collect(),
            conditions: self.conditions.iter().map(|condition| (condition.kind.clone(), condition.status)).collect(),
        }
    }
}
