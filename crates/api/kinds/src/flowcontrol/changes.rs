//! What Kubernetes changed about flow control without a gate.

use skiff_release::{Span, Version};

/// A priority level's missing types are `Required`, not `NotSupported`.
pub(super) const TYPES_REQUIRED: Span = Span::since(Version::V1_36);

/// The declared rules of a priority level's unions are beta, and so `DeclarativeValidationBeta` enforces them.
pub(super) const UNIONS_DECLARED: Span = Span::since(Version::V1_37);
