//! Dynamic resource allocation: device classes, the claims on devices and the slices that list them.

mod claim;
mod claim_status;
mod class;
mod formats;
mod gated;
mod slice;

use self::gated::Gated;
use crate::{Family, Resource, Trait};

pub(crate) const FAMILY: Family = Family {
    resources: || vec![claim::resource(), claim::template(), class::resource(), slice::resource()],
    defaults: &[claim::DEFAULTS],
};

/// What the kinds of this group share.
fn resource(kind: &str, plural: &str, strategy: Gated) -> Resource {
    Resource::new("resource.k8s.io/v1", kind, plural, strategy).traits(&[Trait::ReturnsDeleted])
}
