//! What Kubernetes changed in its OpenAPI documents without a gate.

use skiff_release::{Span, Version};

/// A list's items and a map's values have their zero as a default.
pub(crate) const ELEMENT_DEFAULTS: Span = Span::until(Version::V1_36);
