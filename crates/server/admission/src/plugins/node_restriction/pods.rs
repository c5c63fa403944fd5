//! What a kubelet may do to pods: mirror its static ones, and report on, evict and delete those bound to it.

use skiff_auth::pod_references::is_mirror;
use skiff_meta::well_known::MIRROR_POD_ANNOTATION;
use skiff_schema::Cursor;
use skiff_value::Value;

use super::NodeWrite;
use crate::Operation::{Create, Delete, Update};
use crate::plugins::AdmissionResult;
use crate::types::POD;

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

pub(super) fn check(write: &NodeWrite) -> AdmissionResult {
    let request = write.request;
    let require_own = |pod: &Value, action: &str| {
        write.require_of_node(
            Cursor::of(pod, POD).at("spec.nodeName").str() == write.node,
            format!("can only {action} with spec.nodeName set to itself"),
        )
    };

    match (request.operation, request.subresource) {
        (Create, "") => {
            let node = write.node;
            let why = format!(
                "pod does not have {MIRROR_POD_ANNOTATION:?} annotation, \
                 node {node:?} can only create mirror pods"
            );
            write.require(is_mirror(Cursor::of(write.object, POD)), why)?;

            require_own(write.object, "create pods")?;
            check_owner(write)?;
            check_references(write)
        }
        (Delete, "") => require_own(request.old(), "delete pods"),
        (Create, "eviction") => require_own(
            &*write.find("pods", request.namespace, request.name)?,
            "evict pods",
        ),
        (Update, "status") => {
            require_own(request.old(), "update pod status for pods")?;
            write.require_of_node(
                write.keeps(POD, "metadata.labels"),
                "cannot update labels through pod status",
            )?;

            let claims = [
                "status.resourceClaimStatuses",
                "status.extendedResourceClaimStatus",
            ];
            write.require_of_node(
                claims.iter().all(|field| write.keeps(POD, field)),
                "cannot update resource claim statuses",
            )
        }
        (_, "") => write.require_of_node(false, "can only create and delete mirror pods"),
        (_, other) => write.require(
            false,
            format!(
                "unexpected pod subresource {other:?}, only 'status' and 'eviction' are allowed"
            ),
        ),
    }
}

fn check_owner(write: &NodeWrite) -> AdmissionResult {
    let owners = Cursor::metadata(write.object).get("ownerReferences");
    let demand = |holds, which| {
        write.require_of_node(
            holds,
            format!("can only create pods with {which} owner reference set to itself"),
        )
    };

    demand(owners.len() <= 1, "a single")?;
    let owner = owners.index(0);
    demand(
        owner.get("apiVersion").str() == "v1"
            && owner.get("kind").str() == "Node"
            && owner.get("name").str() == write.node,
        "an",
    )?;
    demand(owner.get("controller").bool(), "a controller")?;
    write.require_of_node(
        !owner.get("blockOwnerDeletion").bool(),
        "must not set blockOwnerDeletion on an owner reference",
    )?;

    let node = write.find("nodes", "", write.node)?;
    let given = owner.get("uid").str();
    let actual = Cursor::metadata(&node).get("uid").str();
    write.require_of_node(
        given == actual,
        format!("UID mismatch: expected {actual} got {given}"),
    )
}

/// A node may read what its pods refer to, so it must not choose that itself.
fn check_references(write: &NodeWrite) -> AdmissionResult {
    let spec = Cursor::of(write.object, POD).get("spec");
    let refuse = |holds, what| {
        write.require_of_node(holds, format!("can not create pods that reference {what}"))
    };
    refuse(
        spec.get("serviceAccountName").str().is_empty(),
        "serviceaccounts",
    )?;
    REFERENCES
        .into_iter()
        .try_for_each(|(what, fields)| refuse(!has_any(spec.value(), fields), what))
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
