//! What Kubernetes changed in custom objects without a gate.

use skiff_release::{Span, Version};

/// Who applies metadata through the status, where it has no effect, does not come to own it.
pub(super) const STATUS_OWNS_NO_METADATA: Span = Span::since(Version::V1_36);
