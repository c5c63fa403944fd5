//! What the resources of this group share.

use crate::{Property, Resource, Strategy};

pub(super) const V1: &str = "resource.k8s.io/v1";
pub(super) const V1BETA2: &str = "resource.k8s.io/v1beta2";
pub(super) const V1BETA1: &str = "resource.k8s.io/v1beta1";
pub(super) const V1ALPHA3: &str = "resource.k8s.io/v1alpha3";

pub(super) fn resource(
    api_version: &str,
    kind: &str,
    plural: &str,
    strategy: impl Strategy + 'static,
) -> Resource {
    Resource::new(api_version, kind, plural, strategy).properties(&[Property::ReturnsDeleted])
}
