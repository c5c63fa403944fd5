//! What Kubernetes changed about bindings and reviews without a gate.

use skiff_release::{Span, Version};

/// Changing a binding's role gets the message of any immutable field.
pub(super) const ROLE_IMMUTABLE: Span = Span::since(Version::V1_37);

/// A review with both sorts of attributes, or neither, is reported at its spec.
pub(super) const ATTRIBUTES_CAUSE_AT_SPEC: Span = Span::since(Version::V1_37);
