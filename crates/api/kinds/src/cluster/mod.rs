//! What a cluster is divided into and governed by: namespaces, nodes, leases, classes, limits and quotas.

mod changes;
mod component_status;
mod lease;
mod limit_range;
mod namespace;
mod node;
mod priority_class;
#[cfg(test)]
mod release_tests;
mod resource_quota;
mod runtime_class;

pub(crate) use self::lease::validate_lease_strategy;
use crate::Family;
use crate::engine::gated::GatedField;

pub(crate) const FAMILY: Family = Family {
    resources: |release| {
        vec![
            component_status::resource(),
            lease::resource(),
            limit_range::resource(),
            namespace::resource(),
            node::resource(release),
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
    gated: &[
        // Kept with the gate off.
        GatedField("core.v1.NodeStatus", "runtimeHandlers", &[]),
        GatedField("core.v1.NodeRuntimeHandlerFeatures", "userNamespaces", &[]),
        // Dropped only from a create.
        GatedField("core.v1.NodeStatus", "declaredFeatures", &[]),
        // Dropped only from a write to the status.
        GatedField("core.v1.NodeSystemInfo", "runningInUserNamespace", &[]),
    ],
};
