//! What Kubernetes changed about flow control without a gate.

use skiff_release::{Span, Version};

/// A priority level's missing types are `Required`, not `NotSupported`.
pub(super) const TYPES_REQUIRED: Span = Span::since(Version::V1_36);
