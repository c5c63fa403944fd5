//! What Kubernetes changed about autoscalers without a gate.

use skiff_release::{Span, Version};

/// A missing `maxReplicas` is `Required`, not `Invalid`.
pub(super) const MAX_REPLICAS_REQUIRED: Span = Span::since(Version::V1_36);

/// In v1, an object metric's average target no longer brings a `value` of zero with it.
pub(super) const OBJECT_TARGET_NEEDS_NO_VALUE: Span = Span::since(Version::V1_36);
