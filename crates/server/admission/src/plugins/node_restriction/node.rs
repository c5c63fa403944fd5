//! What a kubelet may write in its own Node: nothing that would steer pods or secrets to it.

use skiff_value::Text;
use std::collections::BTreeSet;

use super::Attempt;
use crate::Operation;
use crate::plugins::Verdict;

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

pub(super) fn check(attempt: &Attempt) -> Verdict {
    let Attempt {
        node,
        request,
        object,
    } = *attempt;
    attempt.limit(
        request.name == node,
        format!("is not allowed to modify node {:?}", request.name),
    )?;
    if object.is_null() {
        return Ok(());
    }
    let keeps_source =
        object["spec"]["configSource"].is_null() || attempt.keeps("/spec/configSource");
    attempt.limit(keeps_source, "is not allowed to set a new configSource")?;
    let [old, new] = [request.old(), object].map(|node| &node["metadata"]["labels"]);
    let keys = [old, new]
        .into_iter()
        .filter_map(|labels| labels.as_object())
        .flat_map(|labels| labels.keys());
    let changed: BTreeSet<_> = keys
        .map(Text::as_str)
        .filter(|key| old[key] != new[key] && is_reserved(key))
        .collect();
    let labels = Vec::from_iter(changed).join(", ");
    if request.operation == Operation::Create {
        return attempt.limit(
            labels.is_empty(),
            format!("is not allowed to set the following labels: {labels}"),
        );
    }
    attempt.limit(
        attempt.keeps("/spec/taints"),
        "is not allowed to modify taints",
    )?;
    attempt.limit(
        attempt.keeps("/metadata/ownerReferences"),
        "is not allowed to modify ownerReferences",
    )?;
    attempt.require(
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
