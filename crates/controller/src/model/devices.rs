//! ResourceClaims.

use serde::Deserialize;
use skiff_devices::{ClaimStatus, Consumer};
use skiff_runtime::{Key, Meta, Resource, Term, Text};

use crate::manager::watched;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ResourceClaim {
    pub(crate) metadata: Meta<ClaimAnnotations>,
    pub(crate) status: ClaimStatus,
}

#[derive(Default, Deserialize)]
pub(crate) struct ClaimAnnotations {
    /// The entry of `spec.resourceClaims` that it was made for.
    #[serde(rename = "resource.kubernetes.io/pod-claim-name")]
    pub(crate) entry: Option<Text>,
}

impl ResourceClaim {
    /// Made for, or reserved for, this pod.
    pub(crate) fn of_pod(pod: Key) -> Term {
        Term::Refers("pod", pod)
    }

    /// The same for a PodGroup.
    pub(crate) fn of_group(group: Key) -> Term {
        Term::Refers("group", group)
    }

    /// The pod or PodGroup that it was made for.
    pub(crate) fn parent(&self) -> Option<Consumer> {
        let owner = self.metadata.controller()?;
        match (skiff_runtime::group_of(&owner.api_version), &*owner.kind) {
            ("", "Pod") => Some(Consumer::pod(&owner.name, &owner.uid)),
            ("scheduling.k8s.io", "PodGroup") => Some(Consumer::pod_group(&owner.name, &owner.uid)),
            _ => None,
        }
    }
}

watched!(
    ResourceClaim,
    ClaimAnnotations,
    Resource::new("resource.k8s.io/v1", "ResourceClaim", "resourceclaims"),
    terms: claim_terms,
);

fn claim_terms(claim: &ResourceClaim) -> Vec<Term> {
    let parent = claim.parent();
    let term = |consumer: &Consumer| {
        let key = Key::new(claim.metadata.namespace.clone(), consumer.name.clone());
        if consumer.is_pod_group() {
            ResourceClaim::of_group(key)
        } else {
            ResourceClaim::of_pod(key)
        }
    };
    claim
        .status
        .reserved_for
        .iter()
        .chain(&parent)
        .map(term)
        .collect()
}
