//! What configures admission: webhooks, and policies with their bindings.

pub(crate) mod client_config;
mod expressions;
mod json_path;
mod matching;
mod mutating_policy;
mod policy;
mod validating_policy;
mod webhook;

use crate::{Family, Property, Resource, Strategy};

pub(crate) const FAMILY: Family = Family {
    resources: |release| {
        webhook::resources()
            .into_iter()
            .chain(validating_policy::resources())
            .chain(mutating_policy::resources(release))
            .collect()
    },
    defaults: &[matching::DEFAULTS, policy::DEFAULTS, webhook::DEFAULTS],
    gated: &[],
};

const FAILURE_POLICIES: &[&str] = &["Fail", "Ignore"];
const REINVOCATION_POLICIES: &[&str] = &["IfNeeded", "Never"];

/// What the kinds of this group share.
fn resource(
    version: &str,
    kind: &str,
    plural: &str,
    strategy: impl Strategy + 'static,
) -> Resource {
    Resource::new(
        &format!("admissionregistration.k8s.io/{version}"),
        kind,
        plural,
        strategy,
    )
    .cluster_scoped()
    .categories(&["api-extensions"])
    .properties(&[Property::UpdateNeedsVersion, Property::AnyFinalizerName])
}
