//! What Kubernetes changed about ServiceAccounts without a gate.

use skiff_release::{Span, Version};

/// `kubectl get` no longer counts a ServiceAccount's Secrets.
pub(super) const SECRETS_COLUMN_GONE: Span = Span::since(Version::V1_35);
