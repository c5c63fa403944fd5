//! What configures admission: webhooks, and policies with their bindings.

pub(crate) mod client_config;
mod json_path;
mod matching;
mod policy;
mod webhook;

use crate::{Family, Property, Resource, Strategy};

pub(crate) const FAMILY: Family = Family {
    resources: |_| {
        webhook::resources()
            .into_iter()
            .chain(policy::resources())
            .collect()
    },
    defaults: &[matching::DEFAULTS, policy::DEFAULTS, webhook::DEFAULTS],
    gated: &[],
};

const FAILURE_POLICIES: &[&str] = &["Fail", "Ignore"];

/// What the kinds of this group share.
fn resource(kind: &str, plural: &str, strategy: impl Strategy + 'static) -> Resource {
    Resource::new("admissionregistration.k8s.io/v1", kind, plural, strategy)
        .cluster_scoped()
        .categories(&["api-extensions"])
        .properties(&[Property::UpdateNeedsVersion, Property::AnyFinalizerName])
}
