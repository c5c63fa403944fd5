//! Dynamic resource allocation: device classes, the claims on devices and the slices that list them.

mod admin_access;
mod claim;
mod claim_status;
mod class;
mod formats;
mod gated;
mod slice;

use crate::{Family, Property, Resource, Strategy};

pub(crate) const FAMILY: Family = Family {
    resources: |_| {
        vec![
            claim::resource(),
            claim::template(),
            class::resource(),
            slice::resource(),
        ]
    },
    defaults: &[claim::DEFAULTS],
    gated: &[],
};

/// What the kinds of this group share.
fn resource(kind: &str, plural: &str, strategy: impl Strategy + 'static) -> Resource {
    Resource::new("resource.k8s.io/v1", kind, plural, strategy)
        .properties(&[Property::ReturnsDeleted])
}
