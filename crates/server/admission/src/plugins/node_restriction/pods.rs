//! What a kubelet may do to pods: mirror its static ones, and report on, evict and delete those bound to it.

use skiff_auth::json::{items, text};
use skiff_value::Value;

use super::Attempt;
use crate::Operation::{Create, Delete, Update};
use crate::plugins::Verdict;

const MIRROR: &str = "kubernetes.io/config.mirror";
/// The fields, at any depth of a pod's spec, that refer to other objects.
const REFERENCES: [(&str, &[&str]); 8] = [
    (
        "secrets",
        &[
            "imagePullSecrets",
            "secret",
            "secretKeyRef",
            "secretRef",
            "nodePublishSecretRef",
            "azureFile",
        ],
    ),
    (
        "configmaps",
        &["configMap", "configMapKeyRef", "configMapRef"],
    ),
    ("resourceclaims", &["resourceClaims"]),
    (
        "persistentvolumeclaims",
        &["persistentVolumeClaim", "ephemeral"],
    ),
    ("csidrivers", &["csi"]),
    ("endpoints", &["glusterfs"]),
    ("serviceaccounts", &["serviceAccountToken"]),
    ("certificates", &["clusterTrustBundle", "podCertificate"]),
];

pub(super) fn check(attempt: &Attempt) -> Verdict {
    let request = attempt.request;
    let bound = |pod: &Value, deed: &str| {
        attempt.limit(
            pod["spec"]["nodeName"] == attempt.node,
            format!("can only {deed} with spec.nodeName set to itself"),
        )
    };
    match (request.operation, request.subresource) {
        (Create, "") => {
            let is_mirror = attempt.object["metadata"]["annotations"]
                .get(MIRROR)
                .is_some();
            let node = attempt.node;
            let why = format!(
                "pod does not have {MIRROR:?} annotation, node {node:?} can only create mirror pods"
            );
            attempt.require(is_mirror, why)?;
            bound(attempt.object, "create pods")?;
            check_owner(attempt)?;
            check_references(attempt)
        }
        (Delete, "") => bound(request.old(), "delete pods"),
        (Create, "eviction") => bound(
            &*attempt.find("pods", request.namespace, request.name)?,
            "evict pods",
        ),
        (Update, "status") => {
            bound(request.old(), "update pod status for pods")?;
            attempt.limit(
                attempt.keeps("/metadata/labels"),
                "cannot update labels through pod status",
            )?;
            let claims = [
                "/status/resourceClaimStatuses",
                "/status/extendedResourceClaimStatus",
            ];
            attempt.limit(
                claims.iter().all(|field| attempt.keeps(field)),
                "cannot update resource claim statuses",
            )
        }
        (_, "") => attempt.limit(false, "can only create and delete mirror pods"),
        (_, other) => attempt.require(
            false,
            format!(
                "unexpected pod subresource {other:?}, only 'status' and 'eviction' are allowed"
            ),
        ),
    }
}

fn check_owner(attempt: &Attempt) -> Verdict {
    let owners = items(&attempt.object["metadata"]["ownerReferences"]);
    let demand = |holds, which| {
        attempt.limit(
            holds,
            format!("can only create pods with {which} owner reference set to itself"),
        )
    };
    demand(owners.len() <= 1, "a single")?;
    let owner = owners.first().unwrap_or(&Value::Null);
    demand(
        owner["apiVersion"] == "v1" && owner["kind"] == "Node" && owner["name"] == attempt.node,
        "an",
    )?;
    demand(owner["controller"] == true, "a controller")?;
    attempt.limit(
        owner["blockOwnerDeletion"] != true,
        "must not set blockOwnerDeletion on an owner reference",
    )?;
    let node = attempt.find("nodes", "", attempt.node)?;
    let given = text(&owner["uid"]);
    let actual = text(&node["metadata"]["uid"]);
    attempt.limit(
        given == actual,
        format!("UID mismatch: expected {actual} got {given}"),
    )
}

/// A node may read what its pods refer to, so it must not choose that itself.
fn check_references(attempt: &Attempt) -> Verdict {
    let spec = &attempt.object["spec"];
    let refuse =
        |holds, what| attempt.limit(holds, format!("can not create pods that reference {what}"));
    refuse(
        text(&spec["serviceAccountName"]).is_empty(),
        "serviceaccounts",
    )?;
    REFERENCES
        .into_iter()
        .try_for_each(|(what, fields)| refuse(!has_any(spec, fields), what))
}

/// The schema bounds the depth. A string under such a name is an entry of a map, such as a label, and no reference.
fn has_any(value: &Value, fields: &[&str]) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| has_any(item, fields)),
        Value::Object(entries) => entries.iter().any(|(name, inner)| {
            (inner.is_object() || inner.is_array())
                && (fields.contains(&name.as_str()) || has_any(inner, fields))
        }),
        _ => false,
    }
}
