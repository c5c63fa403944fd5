//! The kinds, built-in and custom: for each, a [`Resource`] that is data and a small [`Strategy`]. No I/O.

mod engine;

mod access;
mod admissionregistration;
mod autoscaling;
mod cluster;
mod config;
mod custom;
mod devices;
mod events;
mod extension;
mod flowcontrol;
mod network;
mod pod;
mod storage;
mod workloads;

pub use custom::{CLEANUP_FINALIZER, Version, compare_versions, custom_versions};
pub use engine::column::Column;
pub use engine::defaults::apply_defaults;
pub use engine::kind::Kind;
pub use engine::resource::{Backing, Resource, Selectable, Source, Trait, View};
pub use engine::rules::{Rules, validate_action};
pub use engine::scaling::Scaling;
pub use engine::strategy::{Context, Holding, Pool, Strategy};
pub use engine::subresource::{Action, Behaviour, EvictionFacts, EvictionPlan, Subresource};
pub use flowcontrol::default_flow_control;
pub use skiff_schema::{Cursor, Editor};

/// Related kinds, which share a folder.
struct Family {
    resources: fn() -> Vec<Resource>,
    defaults: &'static [&'static [engine::defaults::Defaulter]],
}

const FAMILIES: &[Family] = &[
    access::FAMILY,
    admissionregistration::FAMILY,
    autoscaling::FAMILY,
    cluster::FAMILY,
    config::FAMILY,
    devices::FAMILY,
    events::FAMILY,
    extension::FAMILY,
    flowcontrol::FAMILY,
    network::FAMILY,
    pod::FAMILY,
    storage::FAMILY,
    workloads::FAMILY,
];

/// Every built-in resource, ordered by API version and plural.
pub fn resources() -> Vec<Resource> {
    let mut resources: Vec<_> = FAMILIES
        .iter()
        .flat_map(|family| (family.resources)())
        .collect();
    resources
        .sort_by(|a, b| (&a.kind.api_version, &a.plural).cmp(&(&b.kind.api_version, &b.plural)));
    resources
}

/// A type that this crate names in its own code.
fn builtin(name: &str) -> &'static skiff_schema::Type {
    skiff_schema::builtin(name).unwrap_or_else(|| panic!("the facts table lacks {name}"))
}
