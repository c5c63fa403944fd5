//! What Kubernetes changed about workloads without a gate.

use skiff_release::{Span, Version};

/// Only a create checks a ReplicationController's name, and not its `generateName`.
pub(super) const CONTROLLER_NAME_CHECKED_ONCE: Span = Span::since(Version::V1_35);

/// A suspended Job that never started may change before it has the `Suspended` condition.
pub(super) const UNSTARTED_JOB_IS_MUTABLE: Span = Span::since(Version::V1_36);

/// Changing a running Job's start time is `Invalid`, not `Required`.
pub(super) const JOB_START_TIME_IMMUTABLE: Span = Span::since(Version::V1_36);

/// Only a create checks a Job's name and its generated labels.
pub(super) const JOB_IDENTITY_CHECKED_ONCE: Span = Span::since(Version::V1_37);

/// Each immutable field of a StatefulSet is reported by itself.
pub(super) const STATEFUL_SET_CAUSES_BY_FIELD: Span = Span::since(Version::V1_37);
