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
//! 1. Its type must be in `crates/api/schema/generated/facts.tsv`, which `make generate` writes from the
//!    Go packages in `PACKAGES` (`crates/dev/xtask/src/generate/facts.rs`).
//! 2. Write a file in the fitting family, with a `resource()` that builds its `Resource`. Put its rules
//!    in a `Strategy`, or in a `Validate` if it only validates, and its defaults in `DEFAULTS`.
//!    `cluster/priority_class.rs` has all three parts.
//! 3. List both in the `FAMILY` of that folder's `mod.rs`. A new family goes into `FAMILIES` below.
//! 4. Add a table test with `Sample` (`engine/testing.rs`), and a valid object under
//!    `crates/dev/xtask/parity`, which is compared with what Kubernetes makes of it.
//! 5. Name the kind in `crates/api/openapi/build.rs`, which gives `kubectl explain` its prose.
//!    A new group or version also goes into `crates/apiserver/src/registry/groups.rs`, for discovery.
//!
//! Routes, OpenAPI and storage follow from the `Resource`. List one for each API version: a release
//! gets those that it has, and stores in the best unless `versions.rs` names another. One that
//! needs a gate says so with `served_if`.
//!
//! # Releases
//!
//! A field that a release lacks is unknown to it, and one whose gate is off is dropped before the
//! strategy runs (`engine/gated.rs`). A rule that differs asks [`Context::release`] for a gate. If
//! Kubernetes changed it without one, the rule asks for a span that a `changes.rs` names.
//!
//! # Odd paths in findings
//!
//! Clients match on the field path of a finding, so it is Kubernetes' even where that is not the
//! field's JSON path. [`Cursor::placed`], [`Cursor::child`] and [`Cursor::rooted`] are there for this.

mod engine;
mod versions;

mod access;
mod admissionregistration;
mod autoscaling;
mod certificates;
mod cluster;
mod config;
mod coordination;
mod custom;
mod devices;
mod events;
mod extension;
mod flowcontrol;
mod migration;
mod network;
mod pod;
mod scheduling;
mod storage;
mod workloads;

use std::sync::LazyLock;

use engine::defaults::Defaults;
use engine::family::Family;
use engine::types::builtin;
use skiff_release::Release;

pub use custom::{CLEANUP_FINALIZER, Version, custom_versions};
pub use engine::column::{Cell, Column};
pub use engine::kind::Kind;
pub use engine::resource::{Backing, Property, Resource, Selectable, Source, View};
pub use engine::rules::{Rules, validate_action};
pub use engine::scaling::Scaling;
pub use engine::strategy::{Allocation, Allocator, Context, Strategy};
pub use engine::subresource::{Action, EvictionFacts, EvictionPlan, Handler, Subresource};
pub use flowcontrol::default_flow_control;
pub use skiff_schema::{Cursor, Editor};

const FAMILIES: &[Family] = &[
    access::FAMILY,
    admissionregistration::FAMILY,
    autoscaling::FAMILY,
    certificates::FAMILY,
    cluster::FAMILY,
    config::FAMILY,
    coordination::FAMILY,
    devices::FAMILY,
    events::FAMILY,
    extension::FAMILY,
    flowcontrol::FAMILY,
    migration::FAMILY,
    network::FAMILY,
    pod::FAMILY,
    scheduling::FAMILY,
    storage::FAMILY,
    workloads::FAMILY,
];

/// Every built-in resource of a release, served or not, ordered by API version and plural.
pub fn resources(release: Release) -> Vec<Resource> {
    static DEFAULTS: LazyLock<Defaults> = LazyLock::new(|| {
        let lists = FAMILIES.iter().flat_map(|family| family.defaults);
        Defaults::new(lists.copied().flatten())
    });
    engine::family::resources(FAMILIES, &DEFAULTS, release)
}
