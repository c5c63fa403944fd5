//! What Kubernetes changed about the kinds of a cluster without a gate.

use skiff_release::{Span, Version};

/// A new quota whose requests exceed its limits gets a warning.
pub(super) const QUOTA_WARNS_OF_REQUESTS: Span = Span::since(Version::V1_35);

/// A runtime class's tolerations are no longer reported under a doubled name.
pub(super) const RUNTIME_TOLERATIONS_AT_FIELD: Span = Span::since(Version::V1_35);

/// A runtime class's missing handler is `Required`, not `Invalid`.
pub(super) const HANDLER_REQUIRED: Span = Span::since(Version::V1_36);

/// `kubectl get` shows a node's architecture beside its kernel.
pub(super) const KERNEL_SHOWS_ARCHITECTURE: Span = Span::since(Version::V1_36);

/// Changing a node's `providerID` is `Invalid`, not `Forbidden`.
pub(super) const PROVIDER_CHANGE_INVALID: Span = Span::since(Version::V1_37);
