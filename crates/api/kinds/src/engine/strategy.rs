//! The behaviour that differs between kinds, and what it may ask of the server.

use std::net::IpAddr;

use ipnet::IpNet;
use skiff_meta::Status;
use skiff_meta::time::Timestamp;
use skiff_release::Release;
use skiff_schema::{Cursor, Editor};
use skiff_value::Value;

/// The rules of one kind at one endpoint. Metadata, generation and the split of spec and status are already seen to.
#[allow(unused_variables)]
pub trait Strategy: Send + Sync {
    /// Advice about what `prepare_create` is about to hide. `new` knows its paths.
    fn early_warnings(&self, new: Cursor, context: &Context, warnings: &mut Vec<String>) {}

    /// A new object as mutating admission must see it, if one of its defaults waits for `prepare_create`. It takes the
    /// object's place only if admission changes it.
    fn with_deferred_defaults(&self, new: &Value) -> Option<Value> {
        None
    }

    /// Whether dropping the fields of gates that are off would hide why Kubernetes refuses the object.
    fn keeps_gated_fields(&self, new: &Value) -> bool {
        false
    }

    /// Sets what the server owns and drops what is switched off, after mutating admission.
    fn prepare_create(&self, new: &mut Editor, context: &Context) {}

    /// The same for an update.
    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {}

    /// Reports every bad field through `new`. `old` is given for an update.
    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {}

    /// Advice about a valid object. `new` knows its paths.
    fn warnings(
        &self,
        new: Cursor,
        old: Option<Cursor>,
        context: &Context,
        warnings: &mut Vec<String>,
    ) {
    }

    /// Last touches after validation, such as sorting.
    fn finish(&self, new: &mut Editor) {}

    /// Takes addresses and ports that `old` did not hold, before `prepare_*`. Unused ones are released by the server.
    fn allocate(
        &self,
        new: &mut Editor,
        old: Option<Cursor>,
        allocator: &mut dyn Allocator,
        context: &Context,
    ) -> Result<(), Status> {
        Ok(())
    }

    /// The addresses and ports that a stored object holds.
    fn holdings(&self, object: Cursor) -> Vec<Allocation> {
        Vec::new()
    }

    /// Why the object may never be deleted.
    fn protected(&self, object: Cursor) -> Option<&'static str> {
        None
    }

    /// The seconds that the object gets to stop, given those asked for; `None` if the kind has no grace period.
    fn grace_period(&self, object: Cursor, requested: Option<i64>) -> Option<i64> {
        None
    }

    /// The finalizer that the first delete adds, in place of all else that it would do.
    fn cleanup_finalizer(&self) -> Option<&'static str> {
        None
    }

    /// Called when the object first gets its deletion timestamp.
    fn begin_deletion(&self, object: &mut Editor) {}

    /// Whether something besides `metadata.finalizers` keeps the object from going.
    fn holds_deletion(&self, object: Cursor) -> bool {
        false
    }

    /// The `conditions` of the object's table row.
    fn row_conditions(&self, object: Cursor) -> Option<Value> {
        None
    }
}

/// A kind or endpoint with no rules of its own.
pub(crate) struct Plain;

impl Strategy for Plain {}

/// A strategy that only validates.
pub(crate) struct Validate(pub(crate) fn(Cursor, Option<Cursor>));

impl Strategy for Validate {
    fn validate(&self, new: Cursor, old: Option<Cursor>, _: &Context) {
        self.0(new, old);
    }
}

/// The same for rules that differ between releases.
pub(crate) struct ValidateIn(pub(crate) fn(Cursor, Option<Cursor>, Release));

impl Strategy for ValidateIn {
    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        self.0(new, old, context.release);
    }
}

/// What a strategy knows of the request and the server.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The gates and the version that the server plays.
    pub release: Release,
    /// When the request came.
    pub now: Timestamp,
    /// Builds the caller's `UserInfo`.
    pub user: &'a (dyn Fn() -> Value + Sync),
    /// Looks up the labels of the request's namespace; null if there are none.
    pub namespace_labels: &'a (dyn Fn() -> Value + Sync),
    /// `--allow-privileged`.
    pub allow_privileged: bool,
    /// `--service-cluster-ip-range`, the primary family first.
    pub service_ranges: &'a [IpNet],
}

/// Something that only one object may hold at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Allocation {
    /// A cluster IP.
    Address(IpAddr),
    /// A node port.
    NodePort(u16),
}

/// Hands out addresses and ports. An error is the phrase for the field, such as `provided IP is already allocated`.
pub trait Allocator {
    /// `wanted`, or any free address of the family.
    fn address(&mut self, ipv6: bool, wanted: Option<IpAddr>) -> Result<IpAddr, String>;

    /// `wanted`, or any free port.
    fn node_port(&mut self, wanted: Option<i64>) -> Result<u16, String>;
}
