//! What the rules for the parts of a pod have in common.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use skiff_release::{Gate, Release};

use crate::Cursor;

pub(super) const CONTAINER_LISTS: [&str; 3] =
    ["initContainers", "containers", "ephemeralContainers"];
pub(super) const STATUS_LISTS: [&str; 3] = [
    "initContainerStatuses",
    "containerStatuses",
    "ephemeralContainerStatuses",
];

/// What a container may refer to.
pub(super) struct PodContext<'a> {
    pub(super) spec: Cursor<'a>,
    /// The valid volumes, by name.
    pub(super) volumes: HashMap<&'a str, Cursor<'a>>,
    /// The invalid ones too; found only if something asks.
    pub(super) all_volumes: OnceCell<HashMap<&'a str, Cursor<'a>>>,
    pub(super) claims: HashSet<&'a str>,
    pub(super) allow_privileged: bool,
    pub(super) allowances: Allowances<'a>,
}

/// What a spec may use: the features of the release, and those that the stored spec already uses.
#[derive(Clone, Copy)]
pub(super) struct Allowances<'a> {
    pub(super) release: Release,
    pub(super) old_spec: Option<Cursor<'a>>,
}

impl Allowances<'_> {
    pub(super) fn allows(self, gate: Gate, uses: impl Fn(Cursor) -> bool) -> bool {
        self.release.on(gate) || self.was_used(uses)
    }

    pub(super) fn was_used(self, uses: impl Fn(Cursor) -> bool) -> bool {
        self.old_spec.is_some_and(uses)
    }
}

/// The containers of all three sorts.
pub(super) fn containers(spec: Cursor) -> impl Iterator<Item = Cursor> + Clone {
    CONTAINER_LISTS
        .into_iter()
        .flat_map(move |list| spec.get(list).items())
}

/// Whether an init container keeps running beside the others.
pub(super) fn is_sidecar(container: Cursor) -> bool {
    container.get("restartPolicy").str() == "Always"
}

pub(super) fn is_windows(spec: Cursor) -> bool {
    spec.at("os.name").str() == "windows"
}

/// Forbids each of these fields that is set.
pub(super) fn forbid(owner: Cursor, fields: &[&'static str], why: &str) {
    fields
        .iter()
        .map(|field| owner.get(field))
        .filter(|field| field.is_set())
        .for_each(|field| field.forbidden(why));
}

pub(super) fn warn(warnings: &mut Vec<String>, field: Cursor, advice: impl Display) {
    warnings.push(format!("{}: {advice}", field.path()));
}
