//! The kinds, built-in and custom: their defaults, validation, status rules and table columns. No I/O.
//!
//! A kind is served as a [`Resource`], which is data: its names, scope, subresources and columns. What
//! data cannot say is in its [`Strategy`]. The apiserver's verbs are the same for all kinds: they take
//! the list from [`resources`], and call [`Rules::admit`] between mutating and validating admission.
//! [`custom_versions`] makes the same `Resource`s from a CustomResourceDefinition.
//!
//! Start with `config/config_map.rs`, which is a whole kind on one page, then `engine/rules.rs`.
//! `engine/` knows no kind; each other folder is a family of related kinds.
//!
//! # Adding a kind
//!
//! 1. Its type must be in `crates/api/schema/generated/facts.tsv`, which is generated from the Go
//!    packages in `PACKAGES` (`crates/dev/xtask/src/facts.rs`). `CONTRIBUTING.md` has the command, under
//!    "Moving to the next Kubernetes release".
//! 2. Write a file in the fitting family, with a `resource()` that builds its `Resource`. Put its rules
//!    in a `Strategy`, or in a `Validate` if it only validates, and its defaults in `DEFAULTS`.
//!    `cluster/priority_class.rs` has all three parts.
//! 3. List both in the `FAMILY` of that folder's `mod.rs`. A new family goes into `FAMILIES` below.
//! 4. Add a table test with `Sample` (`engine/testing.rs`), and a valid object under
//!    `crates/dev/xtask/parity`, which is compared with what Kubernetes makes of it.
//! 5. Name the kind in `crates/api/openapi/src/descriptions.rs`, which gives `kubectl explain` its prose.
//!    A new group or version also goes into `crates/apiserver/src/registry/groups.rs`, for discovery.
//!
//! Routes, OpenAPI and storage follow from the `Resource`. Every listed kind is served, so list only
//! those that Kubernetes serves by default.
//!
//! # Odd paths in findings
//!
//! Clients match on the field path of a finding, so it is Kubernetes' even where that is not the
//! field's JSON path. [`Cursor::placed`], [`Cursor::child`] and [`Cursor::rooted`] are there for this.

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
pub use engine::strategy::{Allocation, Context, Pool, Strategy};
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
