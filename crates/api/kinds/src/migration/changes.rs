//! What Kubernetes changed in this kind without a gate.

use skiff_release::{Span, Version};

/// A status need not have a resource version, and `Running` may stay true beside an outcome.
pub(super) const RELAXED_STATUS: Span = Span::since(Version::V1_36);
