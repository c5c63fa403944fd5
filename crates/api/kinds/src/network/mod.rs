//! Services, endpoints and the networking group.

mod addresses;
mod endpoint_slice;
mod endpoints;
pub(crate) mod formats;
mod ingress;
mod ingress_class;
mod network_policy;
mod service;

use crate::Family;

pub(crate) const FAMILY: Family = Family {
    resources: |_| {
        vec![
            addresses::ip_address(),
            addresses::service_cidr(),
            endpoint_slice::resource(),
            endpoints::resource(),
            ingress::resource(),
            ingress_class::resource(),
            network_policy::resource(),
            service::resource(),
        ]
    },
    defaults: &[
        endpoint_slice::DEFAULTS,
        endpoints::DEFAULTS,
        ingress_class::DEFAULTS,
        network_policy::DEFAULTS,
        service::DEFAULTS,
    ],
    gated: &[],
};
