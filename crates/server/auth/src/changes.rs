//! What Kubernetes changed in authentication and authorization without a gate.

use skiff_release::{Span, Version};

/// Impersonating groups, a UID or extra fields without a user is a bad request instead of an internal error.
pub(crate) const NAMELESS_IMPERSONATION_IS_BAD_REQUEST: Span = Span::since(Version::V1_35);

/// When no authorizer decides, each one's reason starts with its name.
pub(crate) const REASONS_NAME_AUTHORIZERS: Span = Span::since(Version::V1_37);
