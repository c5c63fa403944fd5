//! The strategic merge patch that reports a pod's status.

use std::borrow::Cow;
use std::net::IpAddr;

use serde::Serialize;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use skiff_release::{Gate, Release};
use skiff_runtime::Time;

use super::container::{Amounts, Mount, Resources};
use super::plan::PodState;
use super::reported::{Condition, ContainerStatus, Phase, Reason, Status};
use super::resources::PodResources;
use super::spec::TOKEN_VOLUME;
use super::status::{RESIZE_PENDING, status};
use super::worker::AdmittedPod;
use super::{Pod, Role};

/// The JSON under a patch's `status`.
pub(super) type StatusPatch = Box<RawValue>;

const SERIALIZABLE: &str = "a status has only text for keys";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Patch<'a> {
    observed_generation: Option<i64>,
    phase: Phase,
    start_time: Option<Time>,
    conditions: Vec<ConditionEntry<'a>>,
    #[serde(rename = "hostIP")]
    host_address: Option<IpAddr>,
    #[serde(rename = "hostIPs")]
    host_addresses: Option<[AddressEntry; 2]>,
    #[serde(rename = "podIP")]
    pod_address: Option<IpAddr>,
    #[serde(rename = "podIPs")]
    pod_addresses: Option<[AddressEntry; 2]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    init_container_statuses: Vec<FullStatus<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    container_statuses: Vec<FullStatus<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ephemeral_container_statuses: Vec<FullStatus<'a>>,
    #[serde(flatten)]
    resources: Option<PodResources<'a>>,
    #[serde(flatten)]
    failure: Option<&'a Reason>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum ConditionEntry<'a> {
    Observed {
        #[serde(flatten)]
        condition: &'a Condition,
        #[serde(rename = "observedGeneration")]
        generation: Option<i64>,
    },
    Directive(serde_json::Value),
}

#[derive(Serialize)]
enum AddressEntry {
    #[serde(rename = "ip")]
    Address(IpAddr),
    #[serde(rename = "$patch")]
    Directive(&'static str),
}

/// With what follows from the spec, and so is neither cached nor compared.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FullStatus<'a> {
    #[serde(flatten)]
    status: &'a ContainerStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    resources: Option<&'a Resources>,
    #[serde(skip_serializing_if = "Option::is_none")]
    allocated_resources: Option<&'a Amounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    volume_mounts: Option<Vec<MountStatus<'a>>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MountStatus<'a> {
    name: Cow<'a, str>,
    mount_path: &'a str,
    read_only: bool,
    recursive_read_only: Option<&'static str>,
}

/// It has only the kubelet's own conditions. `None` if the pod has that status already.
pub(super) fn of_state(
    state: &PodState,
    admitted: &AdmittedPod,
    release: Release,
) -> Option<StatusPatch> {
    let old = &state.pod.status;
    if state.is_gone || state.pod.has_ended() && state.sandbox.is_none() {
        return None;
    }

    let status = status(state, admitted, release);
    let drops_resize = admitted.resize_refusal.is_none() && old.condition(RESIZE_PENDING).is_some();
    if is_reported(&status, old) && !drops_resize && !admitted.is_resized {
        return None;
    }

    let observed = |condition| ConditionEntry::Observed {
        condition,
        generation: status.observed_generation,
    };
    let dropped = drops_resize
        .then(|| ConditionEntry::Directive(json!({"type": RESIZE_PENDING, "$patch": "delete"})));
    let only = |address| {
        [
            AddressEntry::Address(address),
            AddressEntry::Directive("replace"),
        ]
    };
    let has_resources = release.on(Gate::InPlacePodLevelResourcesVerticalScaling);

    let patch = Patch {
        observed_generation: status.observed_generation,
        phase: status.phase,
        start_time: status.start_time,
        conditions: status
            .conditions
            .iter()
            .map(observed)
            .chain(dropped)
            .collect(),
        host_address: status.host_address,
        host_addresses: status.host_address.map(only),
        pod_address: status.pod_address,
        pod_addresses: status.pod_address.map(only),
        init_container_statuses: in_full(&status.init_container_statuses, admitted),
        container_statuses: in_full(&status.container_statuses, admitted),
        ephemeral_container_statuses: in_full(&status.ephemeral_container_statuses, admitted),
        resources: has_resources.then(|| PodResources::of(&admitted.allocated)),
        failure: state.progress.pod_failure.as_ref(),
    };
    Some(to_raw_value(&patch).expect(SERIALIZABLE))
}

/// For a pod that its node does not take.
pub(super) fn of_refusal(pod: &Pod, Reason { reason, message }: &Reason, now: Time) -> StatusPatch {
    let patch = json!({
        "phase": "Failed",
        "reason": reason,
        "message": format!("Pod was rejected: {message}"),
        "startTime": now,
        "observedGeneration": pod.metadata.generation,
    });
    to_raw_value(&patch).expect(SERIALIZABLE)
}

/// The whole request. The uid keeps it from a successor of the same name.
pub(super) fn body<'a>(pod: &'a Pod, status: &'a RawValue) -> impl Serialize + 'a {
    #[derive(Serialize)]
    struct Metadata<'a> {
        uid: &'a str,
    }

    #[derive(Serialize)]
    struct Body<'a> {
        metadata: Metadata<'a>,
        status: &'a RawValue,
    }

    let metadata = Metadata {
        uid: &pod.metadata.uid,
    };
    Body { metadata, status }
}

fn in_full<'a>(statuses: &'a [ContainerStatus], admitted: &'a AdmittedPod) -> Vec<FullStatus<'a>> {
    let complete = |status: &'a ContainerStatus| {
        let container = admitted.allocated.container(&status.name);
        let container = container.filter(|it| it.role != Role::Ephemeral);
        let created = container.filter(|_| !status.container_id.is_empty());
        let mounts = container.map(|it| it.volume_mounts.iter());

        FullStatus {
            status,
            resources: created.map(|it| &it.resources),
            allocated_resources: created.map(|it| &it.resources.requests),
            volume_mounts: mounts
                .map(|all| all.map(|it| mount_status(it, &admitted.pod)).collect()),
        }
    };
    statuses.iter().map(complete).collect()
}

fn mount_status<'a>(mount: &'a Mount, pod: &Pod) -> MountStatus<'a> {
    let name = match &pod.token_suffix {
        Some(suffix) if *mount.name == *TOKEN_VOLUME => {
            format!("{TOKEN_VOLUME}{}", String::from_utf8_lossy(suffix)).into()
        }
        _ => Cow::Borrowed(&*mount.name),
    };

    MountStatus {
        name,
        mount_path: &mount.mount_path,
        read_only: mount.read_only,
        recursive_read_only: mount.read_only.then_some("Disabled"),
    }
}

fn is_reported(new: &Status, old: &Status) -> bool {
    // A server without generation tracking drops `observedGeneration`.
    old.observed_generation
        .is_none_or(|seen| Some(seen) == new.observed_generation)
        && new
            .conditions
            .iter()
            .all(|new| old.condition(&new.kind) == Some(new))
        && (new.phase, new.host_address, new.pod_address)
            == (old.phase, old.host_address, old.pod_address)
        && new.containers().eq(old.containers())
}
