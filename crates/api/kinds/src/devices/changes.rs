//! What Kubernetes changed in these kinds without a gate.

use skiff_release::Span;
use skiff_release::Version::{V1_35, V1_36, V1_37};

/// The items of a list that is too long are not checked, and a duplicate is reported at the item, not at its key.
pub(super) const LISTS_CHECKED_AS_A_WHOLE: Span = Span::since(V1_35);
/// An empty attribute, or an empty part of its name, is invalid rather than required.
pub(super) const EMPTY_ATTRIBUTES_INVALID: Span = Span::since(V1_35);
/// Nothing else is checked in a claim's changed spec, or in a request that asks in both ways.
pub(super) const FIRST_FAULT_ENDS_CHECKS: Span = Span::since(V1_35);
/// A class's `generateName` need only be a path segment.
pub(super) const ANY_CLASS_PREFIX: Span = Span::since(V1_35);
/// A claim's tolerations and `distinctAttribute` are dropped while their gates are off, and its
/// binding conditions no longer depend on the gate of device status.
pub(super) const REVISED_DROPPING: Span = Span::since(V1_35);
/// A slice has counters or devices, not both, and the limits are on each list rather than on totals.
pub(super) const COUNTERS_IN_OWN_SLICES: Span = Span::since(V1_35);
/// The effect `None`, more taints on fewer devices, and a status for taint rules.
pub(super) const REVISED_TAINTS: Span = Span::since(V1_35);
/// Who applies a claim's metadata through its status, where it has no effect, does not come to own it.
pub(super) const STATUS_OWNS_NO_METADATA: Span = Span::since(V1_35);
/// A slice whose driver has upper-case letters is warned of.
pub(super) const DRIVER_CASE_WARNING: Span = Span::since(V1_35);
/// `DeclarativeValidationTakeover` enforces the declarative rules of this group.
pub(super) const DECLARATIVE_TAKEOVER: Span = Span::new(V1_35, V1_35);

/// A bad key is reported at its map, not at its entry.
pub(super) const KEYS_REPORTED_AT_MAP: Span = Span::since(V1_36);
/// A taint rule whose effect changes gets a new `timeAdded`.
pub(super) const EFFECT_RESTARTS_TAINT: Span = Span::since(V1_36);

/// Taint rules are stored as v1beta2, not as v1alpha3.
pub(super) const BETA_TAINT_RULE_STORAGE: Span = Span::since(V1_37);
/// The tolerations in an allocation are checked like those of a request.
pub(super) const RESULT_TOLERATIONS_CHECKED: Span = Span::since(V1_37);
/// Slices can be selected by `spec.pool.name`.
pub(super) const POOL_SELECTOR: Span = Span::since(V1_37);
/// A capacity's range needs a positive step and no negative bound, a default outside it is
/// reported at `default`, and a capacity that an update leaves alone is not checked.
pub(super) const REVISED_CAPACITY_CHECKS: Span = Span::since(V1_37);
/// The declarative rules of this group are in beta, so `DeclarativeValidationBeta` enforces them.
pub(super) const DECLARATIVE_RULES: Span = Span::since(V1_37);
