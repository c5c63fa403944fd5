//! What a kubelet may write in its own Node: nothing that would steer pods or secrets to it.

use std::collections::BTreeSet;

use skiff_schema::Cursor;

use super::NodeWrite;
use crate::Operation;
use crate::plugins::AdmissionResult;
use crate::types::NODE;

/// The labels in Kubernetes' own domains that a kubelet reports, besides those in `KUBELET_DOMAINS`.
const KUBELET_LABELS: [&str; 10] = [
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];
const KUBELET_DOMAINS: [&str; 2] = ["kubelet.kubernetes.io", "node.kubernetes.io"];

pub(super) fn check(write: &NodeWrite) -> AdmissionResult {
    let NodeWrite {
        node,
        request,
        object,
    } = *write;
    write.require_of_node(
        request.name == node,
        format!("is not allowed to modify node {:?}", request.name),
    )?;
    if object.is_null() {
        return Ok(());
    }

    let new = Cursor::of(object, NODE);
    let keeps_source =
        !new.at("spec.configSource").is_set() || write.keeps(NODE, "spec.configSource");
    write.require_of_node(keeps_source, "is not allowed to set a new configSource")?;

    let old = Cursor::of(request.old(), NODE).at("metadata.labels");
    let new = new.at("metadata.labels");
    let changed: BTreeSet<_> = old
        .keys()
        .chain(new.keys())
        .filter(|key| old.key(key).value() != new.key(key).value() && is_reserved(key))
        .collect();
    let labels = Vec::from_iter(changed).join(", ");
    if request.operation == Operation::Create {
        return write.require_of_node(
            labels.is_empty(),
            format!("is not allowed to set the following labels: {labels}"),
        );
    }

    write.require_of_node(
        write.keeps(NODE, "spec.taints"),
        "is not allowed to modify taints",
    )?;
    write.require_of_node(
        write.keeps(NODE, "metadata.ownerReferences"),
        "is not allowed to modify ownerReferences",
    )?;
    write.require(
        labels.is_empty(),
        format!("is not allowed to modify labels: {labels}"),
    )
}

fn is_reserved(label: &str) -> bool {
    let domain = label.split_once('/').map_or("", |(domain, _)| domain);
    let lies_in = |parent: &&str| {
        domain
            .strip_suffix(*parent)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    ["kubernetes.io", "k8s.io"].iter().any(lies_in)
        && !KUBELET_DOMAINS.iter().any(lies_in)
        && !KUBELET_LABELS.contains(&label)
}
