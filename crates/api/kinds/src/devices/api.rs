//! What the resources of this group share.

use skiff_release::Release;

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

/// For the kinds whose updates came to check the name again.
pub(super) fn name_check(release: Release) -> &'static [Property] {
    if release.has(super::changes::NAMES_CHECKED_ON_UPDATE) {
        &[]
    } else {
        &[Property::NameUncheckedOnUpdate]
    }
}
