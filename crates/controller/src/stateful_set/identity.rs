//! What a StatefulSet's pod has by its ordinal: a name, labels and claims, and who owns those
//! claims.

use serde_json::{Value, json};
use skiff_runtime::resources::PODS;
use skiff_runtime::{Key, OwnerReference};

use super::plan;
use crate::history::{REVISION_LABEL, Revision};
use crate::manager::Watched;
use crate::model::{Claim, Pod, StatefulSet};
use crate::pod_control::{self, take_list};

pub(super) const NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
pub(super) const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

pub(super) fn pod_name(set: &StatefulSet, ordinal: i64) -> String {
    format!("{}-{ordinal}", set.metadata.name)
}

/// Each with its template.
pub(super) fn claims(set: &StatefulSet, ordinal: i64) -> Vec<(Key, &Value)> {
    let name = |template: &Value| {
        format!(
            "{}-{}",
            template["metadata"]["name"].as_str().unwrap_or_default(),
            pod_name(set, ordinal)
        )
    };

    set.spec
        .volume_claim_templates
        .iter()
        .map(|template| {
            (
                Key::new(set.metadata.namespace.clone(), name(template)),
                template,
            )
        })
        .collect()
}

pub(super) fn pod(set: &StatefulSet, revision: &Revision, ordinal: i64) -> Value {
    let mut pod = pod_control::pod_from_template(set, &revision.template);
    let name = pod_name(set, ordinal);
    pod["metadata"]["name"] = json!(name);

    let labels = &mut pod["metadata"]["labels"];
    labels[NAME_LABEL] = json!(name);
    labels[INDEX_LABEL] = json!(ordinal.to_string());
    labels[REVISION_LABEL] = json!(revision.metadata.name);

    let volume = |(key, template): (Key, &Value)| {
        json!({
            "name": template["metadata"]["name"],
            "persistentVolumeClaim": {"claimName": key.name},
        })
    };

    let spec = &mut pod["spec"];
    let mut volumes = claims(set, ordinal)
        .into_iter()
        .map(volume)
        .collect::<Vec<_>>();
    let mut others = take_list(&mut spec["volumes"]);
    others.retain(|other| volumes.iter().all(|volume| volume["name"] != other["name"]));

    volumes.append(&mut others);
    spec["volumes"] = json!(volumes);
    spec["hostname"] = json!(name);
    spec["subdomain"] = json!(set.spec.service_name);
    pod
}

/// Whether the pod uses each of its claims. One that was adopted from an earlier set may not.
pub(super) fn has_its_claims(set: &StatefulSet, pod: &Pod, ordinal: i64) -> bool {
    claims(set, ordinal)
        .iter()
        .all(|(key, _)| pod.claims.iter().any(|used| used.name == key.name))
}

pub(super) fn claim(set: &StatefulSet, key: &Key, template: &Value) -> Value {
    let given = &template["metadata"];
    let mut metadata = json!({
        "name": key.name,
        "labels": given["labels"],
        "annotations": given["annotations"],
        "finalizers": given["finalizers"],
    });

    // The claim gets the labels that its set selects, by which it wakes the set.
    let selector = set.spec.selector.to_value();
    for (label, value) in selector["matchLabels"].as_object().into_iter().flatten() {
        metadata["labels"][label] = value.clone();
    }
    json!({"metadata": metadata, "spec": template["spec"]})
}

/// Whether the claim is on its way out with an earlier pod of this name, which a new one must wait
/// for.
pub(super) fn is_stale(set: &StatefulSet, claim: &Claim, pod_name: &str) -> bool {
    let of_pod = |owner: &OwnerReference| {
        (&*owner.api_version, &*owner.kind) == ("v1", "Pod") && *owner.name == *pod_name
    };
    claim.metadata.is_deleting()
        || &*set.spec.retention.when_scaled == "Delete"
            && claim.metadata.owner_references.iter().any(of_pod)
}

/// The owners that make the garbage collector carry out the retention policy. `None` if they are
/// right as they are.
pub(super) fn corrected_owners(
    set: &StatefulSet,
    pod: &Pod,
    ordinal: i64,
    claim: &Claim,
) -> Option<Vec<OwnerReference>> {
    let by_set = set.metadata.as_controller(&StatefulSet::RESOURCE);
    let by_pod = pod.metadata.as_controller(&PODS);
    let held = &claim.metadata.owner_references;
    let is_predecessor = |held: &OwnerReference| {
        [&by_set, &by_pod].iter().any(|it| {
            (&it.api_version, &it.kind) == (&held.api_version, &held.kind)
                && it.name == held.name
                && it.uid != held.uid
        })
    };

    if held.iter().any(is_predecessor) {
        return None;
    }

    let mut owners: Vec<_> = held
        .iter()
        .filter(|held| held.uid != by_set.uid && held.uid != by_pod.uid)
        .cloned()
        .collect();

    let policy = &set.spec.retention;
    if owners.iter().any(|other| other.controller == Some(true)) {
        // Somebody else decides about this claim.
    } else if &*policy.when_scaled == "Delete" && !plan::wanted(set).contains(&ordinal) {
        owners.push(by_pod);
    } else if &*policy.when_deleted == "Delete" {
        owners.push(by_set);
    }

    (owners.len() != held.len() || owners.iter().any(|owner| !held.contains(owner)))
        .then_some(owners)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn a_claim_is_owned_by_what_it_should_leave_with() {
        let pod: Pod = fixture(
            json!({}),
            json!({"metadata": {"name": "db-1", "uid": "pod"}}),
        );

        let by_pod = json!([pod.metadata.as_controller(&PODS)]);
        for (when_deleted, when_scaled, replicas, held, expected) in [
            ("Retain", "Retain", 1, json!([]), None),
            ("Delete", "Retain", 1, json!([]), Some("set")),
            ("Retain", "Delete", 2, json!([]), None),
            (
                "Delete",
                "Delete",
                1,
                json!([{"uid": "other"}]),
                Some("other pod"),
            ),
            ("Delete", "Delete", 1, by_pod.clone(), None),
            ("Delete", "Delete", 2, by_pod.clone(), Some("set")),
            ("Retain", "Retain", 1, by_pod, Some("")),
            (
                "Delete",
                "Delete",
                2,
                json!([{"uid": "other", "controller": true}]),
                None,
            ),
            (
                "Delete",
                "Delete",
                2,
                json!([{"apiVersion": "v1", "kind": "Pod", "name": "db-1", "uid": "earlier"}]),
                None,
            ),
        ] {
            let policy = json!({"whenDeleted": when_deleted, "whenScaled": when_scaled});
            let set = fixture(
                json!({"metadata": {"uid": "set"}}),
                json!({"spec": {"replicas": replicas, "persistentVolumeClaimRetentionPolicy": policy}}),
            );
            let owners = corrected_owners(
                &set,
                &pod,
                1,
                &fixture(json!({}), json!({"metadata": {"ownerReferences": held}})),
            );

            let uids = owners.map(|owners| {
                owners
                    .iter()
                    .map(|owner| &*owner.uid)
                    .collect::<Vec<_>>()
                    .join(" ")
            });
            assert_eq!(uids.as_deref(), expected, "{policy} {replicas} {held}");
        }
    }
}
