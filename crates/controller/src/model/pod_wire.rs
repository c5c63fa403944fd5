//! Reads a pod from what the server sends.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use skiff_rules::node_affinity::NodeSelector;
use skiff_rules::taints::Toleration;
use skiff_rules::volumes::ephemeral_claim_name;
use skiff_runtime::{Condition, ConditionStatus, Meta, Text, Time};

use super::pod::{
    DISRUPTION_TARGET, Phase, Pod, PodAnnotations, PodResourceClaim, PodVolumeClaim, Port,
    Termination,
};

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
    resource_claims: Vec<PodResourceClaim>,
    scheduling_group: SchedulingGroup,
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
    resource_claim_statuses: Vec<PodResourceClaim>,
    extended_resource_claim_status: Option<Box<PodResourceClaim>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SchedulingGroup {
    pod_group_name: Option<Text>,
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
    let toleration = |key| {
        json!({
            "key": key,
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": 300,
        })
    };
    skiff_runtime::from_serde(&json!(
        [super::NOT_READY_TAINT, super::UNREACHABLE].map(toleration)
    ))
    .unwrap_or_default()
});

impl<'de> Deserialize<'de> for Pod {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let Wire {
            metadata,
            spec,
            status,
        } = Wire::deserialize(input)?;
        let holding = |kind| {
            Condition::find(&status.conditions, kind)
                .filter(|found| found.status == ConditionStatus::True)
        };

        let since = |condition: &Condition| condition.last_transition_time.unwrap_or_default();
        let sidecars = spec
            .init_containers
            .into_iter()
            .filter(|container| &*container.restart_policy == "Always");
        let ports = spec
            .containers
            .into_iter()
            .chain(sidecars)
            .flat_map(|container| container.ports);

        let claims = spec.volumes.into_iter().filter_map(|volume| {
            match (volume.persistent_volume_claim, volume.ephemeral) {
                (Some(source), _) => Some(PodVolumeClaim {
                    name: source.claim_name,
                    ephemeral: None,
                }),
                (_, Some(_)) => Some(PodVolumeClaim {
                    name: ephemeral_claim_name(&metadata.name, &volume.name).into(),
                    ephemeral: Some(volume.name),
                }),
                _ => None,
            }
        });

        let made = |entry: &Text| {
            status
                .resource_claim_statuses
                .iter()
                .find(|it| it.entry == *entry)?
                .claim
                .clone()
        };
        let devices = spec
            .resource_claims
            .into_iter()
            .map(|used| PodResourceClaim {
                claim: used.claim.or_else(|| made(&used.entry)),
                group: spec.scheduling_group.pod_group_name.clone(),
                ..used
            });
        let extended = status
            .extended_resource_claim_status
            .iter()
            .map(|it| PodResourceClaim {
                claim: it.claim.clone(),
                ..PodResourceClaim::default()
            });

        let pin = spec
            .affinity
            .node_affinity
            .required
            .filter(|_| spec.node_name.is_none());
        let mut pod = Self {
            pinned_to: pin
                .as_ref()
                .and_then(NodeSelector::named_node)
                .map(Text::from),
            node: spec.node_name,
            phase: status.phase,
            ready_since: holding("Ready").map(since),
            disruption_target_since: holding(DISRUPTION_TARGET)
                .filter(|it| &*it.reason != "TerminationByKubelet")
                .map(since),
            restarts: status
                .container_statuses
                .iter()
                .map(|container| container.restart_count)
                .max()
                .unwrap_or(0),
            total_restarts: status.containers().fold(0, |sum, container| {
                container.restart_count.saturating_add(sum)
            }),
            addresses: status
                .addresses
                .iter()
                .map(|address| address.ip.clone())
                .collect(),
            host: spec
                .hostname
                .map(|hostname| Box::new((hostname, spec.subdomain))),
            named_ports: ports.filter(|port| !port.name.is_empty()).collect(),
            claims: claims.collect(),
            devices: devices.chain(extended).collect(),
            tolerations: if *spec.tolerations == **USUAL_TOLERATIONS {
                USUAL_TOLERATIONS.clone()
            } else {
                spec.tolerations.into()
            },
            termination: None,
            metadata,
        };

        pod.termination = (!pod.is_active()).then(|| Box::new(status.termination(&pod.metadata)));
        Ok(pod)
    }
}

impl Status {
    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.container_statuses
            .iter()
            .chain(&self.init_container_statuses)
    }

    fn termination(&self, pod: &Meta<PodAnnotations>) -> Termination {
        let finishes = self
            .container_statuses
            .iter()
            .map(|container| container.state.terminated.as_ref()?.finished_at);
        let finished = finishes
            .collect::<Option<Vec<_>>>()
            .and_then(|times| times.into_iter().max());

        let unready = Condition::find(&self.conditions, "Ready")
            .filter(|ready| ready.status == ConditionStatus::False);
        let deleted = pod.deletion_timestamp.map(|due| {
            due.plus(
                pod.deletion_grace_period_seconds
                    .unwrap_or(0)
                    .saturating_neg(),
            )
        });

        let exit = |container: &ContainerStatus| {
            Some((
                container.name.clone(),
                container.state.terminated.as_ref()?.exit_code,
            ))
        };

        Termination {
            time: finished
                .or(unready.and_then(|it| it.last_transition_time))
                .or(deleted)
                .or(pod.creation_timestamp)
                .unwrap_or_default(),
            evicted: &*self.reason == "Evicted",
            exit_codes: self.containers().filter_map(exit).collect(),
            conditions: self
                .conditions
                .iter()
                .map(|condition| (condition.kind.clone(), condition.status))
                .collect(),
        }
    }
}
