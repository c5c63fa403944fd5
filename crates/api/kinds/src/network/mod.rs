//! Services, endpoints and the networking group.

mod addresses;
mod changes;
mod endpoint_slice;
mod endpoints;
pub(crate) mod formats;
mod ingress;
mod ingress_class;
mod network_policy;
#[cfg(test)]
mod release_tests;
mod service;

use skiff_release::Gate;

use crate::Family;
use crate::engine::gated::GatedField;

pub(crate) const FAMILY: Family = Family {
    resources: |release| {
        vec![
            addresses::ip_address("networking.k8s.io/v1"),
            addresses::ip_address("networking.k8s.io/v1beta1"),
            addresses::service_cidr("networking.k8s.io/v1", release),
            addresses::service_cidr("networking.k8s.io/v1beta1", release),
            endpoint_slice::resource(),
            endpoints::resource(),
            ingress::resource(),
            ingress_class::resource(release),
            network_policy::resource(release),
            service::resource(release),
        ]
    },
    defaults: &[
        endpoint_slice::DEFAULTS,
        endpoints::DEFAULTS,
        ingress_class::DEFAULTS,
        network_policy::DEFAULTS,
        service::DEFAULTS,
    ],
    gated: &[GatedField(
        "discovery.v1.EndpointHints",
        "forNodes",
        &[Gate::PreferSameTrafficDistribution],
    )],
};
