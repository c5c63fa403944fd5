//! Trust anchors for pods, and the certificates that kubelets request for them.

mod changes;
mod issuance;
pub(crate) mod keys;
mod pod_request;
#[cfg(test)]
mod tests;
mod trust_bundle;

use crate::Family;

pub(crate) const FAMILY: Family = Family {
    resources: |release| {
        let mut resources = trust_bundle::resources(release);
        resources.extend(pod_request::resources(release));
        resources
    },
    defaults: &[],
    gated: &[],
};

const V1: &str = "certificates.k8s.io/v1";
const V1BETA1: &str = "certificates.k8s.io/v1beta1";
const V1ALPHA1: &str = "certificates.k8s.io/v1alpha1";
