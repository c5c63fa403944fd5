//! Dynamic resource allocation: device classes, the claims on devices, the slices that list them, and their taints.

mod admin_access;
mod api;
mod capacity;
mod changes;
mod claim;
mod claim_status;
mod class;
mod counters;
mod declarative;
mod formats;
mod gated;
mod lists;
mod requests;
mod slice;
mod taint_rule;
mod taints;
#[cfg(test)]
mod tests;
mod v1beta1;

use crate::Family;

pub(crate) const FAMILY: Family = Family {
    resources: |release| {
        let kinds = [
            claim::resources(release),
            claim::templates(release),
            class::resources(release),
            slice::resources(release),
            taint_rule::resources(release),
        ];
        kinds.into_iter().flatten().collect()
    },
    defaults: &[claim::DEFAULTS, taints::DEFAULTS, v1beta1::DEFAULTS],
    gated: gated::CORRECTIONS,
};
