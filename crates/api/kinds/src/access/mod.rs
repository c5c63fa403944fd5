//! Who may do what: roles and their bindings, reviews, and requests for certificates.

mod binding;
mod certificate_request;
mod changes;
mod review;
mod role;

use crate::Family;

pub(crate) const FAMILY: Family = Family {
    resources: |_| {
        let stored = role::resources()
            .into_iter()
            .chain(binding::resources())
            .chain([certificate_request::resource()]);
        stored.chain(review::resources()).collect()
    },
    defaults: &[binding::DEFAULTS],
    gated: &[],
};
