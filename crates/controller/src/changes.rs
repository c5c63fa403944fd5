//! What Kubernetes' controllers changed without a feature gate.

use skiff_release::Span;
use skiff_release::Version::{V1_35, V1_36, V1_37};

/// A StatefulSet's Events start with a capital letter.
pub(crate) const CAPITALIZED_STATEFUL_SET_EVENTS: Span = Span::since(V1_35);
/// A ResourceClaim made from a template does not hold up its pod's deletion.
pub(crate) const CLAIMS_DO_NOT_BLOCK_PODS: Span = Span::since(V1_35);
/// A pod without the container that an autoscaler's metric names makes that metric fail.
pub(crate) const METRIC_NEEDS_ITS_CONTAINER: Span = Span::since(V1_35);
/// An autoscaler wakes a target from zero only if its `ScaledToZero` condition holds.
pub(crate) const SCALED_TO_ZERO_CONDITION: Span = Span::since(V1_36);
/// A migration shows in its CustomResourceDefinition's status, and trims `storedVersions`.
pub(crate) const MIGRATION_UPDATES_DEFINITION: Span = Span::since(V1_36);
/// Under `OnDelete` too, a StatefulSet's current revision moves on once all pods are updated.
pub(crate) const ON_DELETE_COMPLETES: Span = Span::since(V1_37);
/// A parallel StatefulSet replaces outdated pods that are unavailable without waiting for room.
pub(crate) const UNAVAILABLE_PODS_UPDATE_FIRST: Span = Span::since(V1_37);
/// The Event about a volume that another node has says "Waiting for detach".
pub(crate) const MULTI_ATTACH_SAYS_WAITING: Span = Span::since(V1_37);
/// Only a bound claim gets the `Unused` condition.
pub(crate) const UNUSED_ONLY_IF_BOUND: Span = Span::since(V1_37);
/// A DeviceTaintRule has a status.
pub(crate) const TAINT_RULE_STATUS: Span = Span::since(V1_35);
