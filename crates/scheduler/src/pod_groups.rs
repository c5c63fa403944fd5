//! Where PodGroups are served, and the condition that the scheduler gives them.

use serde_json::json;
use skiff_release::{Gate, Release};
use skiff_runtime::{Api, Condition, ConditionStatus, Connection, Resource, Time};

use crate::changes;
use crate::model::PodGroup;
use crate::scheduler::{PodState, Refusal};

/// The newest version of PodGroups that is served.
pub(crate) fn resource(release: Release) -> Option<Resource> {
    let versions = [
        "scheduling.k8s.io/v1beta1",
        "scheduling.k8s.io/v1alpha3",
        "scheduling.k8s.io/v1alpha2",
    ];
    let mut known = versions
        .into_iter()
        .filter(|it| release.api(it, "podgroups").is_some());

    // A scheduler that runs alone is not told the apiserver's `--runtime-config`.
    let enabled = known.clone().find(|it| release.enables(it, "podgroups"));
    let version = enabled
        .or(known.next())
        .filter(|_| release.on(Gate::GenericWorkload))?;
    Some(Resource::new(version, "PodGroup", "podgroups"))
}

/// Says what has become of one of the group's pods, unless the group has been scheduled before.
pub(crate) async fn report(
    connection: &Connection,
    release: Release,
    group: &PodGroup,
    state: &PodState,
    refusal: &Refusal,
) {
    let kind = if release.has(changes::INITIALLY_SCHEDULED) {
        "PodGroupInitiallyScheduled"
    } else {
        "PodGroupScheduled"
    };

    // The version keeps a failure from undoing a success that the cache has yet to show.
    let own = &group.metadata;
    let (new, metadata) = match state {
        PodState::Assumed(_) => (
            Condition::new(kind, true, "Scheduled", ""),
            json!({"uid": own.uid}),
        ),
        PodState::Unschedulable(message) => (
            Condition::new(
                kind,
                false,
                refusal.verdict.reason(),
                refusal.of_group.as_ref().unwrap_or(message),
            ),
            json!({"resourceVersion": own.resource_version}),
        ),
        _ => return,
    };

    let old = &group.status.conditions;
    let is_known = Condition::find(old, kind)
        .is_some_and(|old| old.status == ConditionStatus::True || old.message == new.message);
    let Some(resource) = resource(release).filter(|_| !is_known) else {
        return;
    };

    let new = Condition {
        observed_generation: Some(own.generation),
        ..new.following(old, Time::now())
    };
    let mut condition = json!(new);
    condition["message"] = json!(new.message);

    // As in Kubernetes, the pods do not wait for this to succeed.
    let patch = json!({"metadata": metadata, "status": {"conditions": [condition]}});
    drop(
        Api::new(connection, resource)
            .merge_status(&own.key(), &patch)
            .await,
    );
}
