//! What a cluster is divided into and governed by: namespaces, nodes, leases, classes, limits and quotas.

mod component_status;
mod lease;
mod limit_range;
mod namespace;
mod node;
mod priority_class;
mod resource_quota;
mod runtime_class;

use crate::Family;

pub(crate) const FAMILY: Family = Family {
    resources: |_| {
        vec![
            component_status::resource(),
            lease::resource(),
            limit_range::resource(),
            namespace::resource(),
            node::resource(),
            priority_class::resource(),
            resource_quota::resource(),
            runtime_class::resource(),
        ]
    },
    defaults: &[
        limit_range::DEFAULTS,
        namespace::DEFAULTS,
        node::DEFAULTS,
        priority_class::DEFAULTS,
        resource_quota::DEFAULTS,
    ],
    gated: &[],
};
