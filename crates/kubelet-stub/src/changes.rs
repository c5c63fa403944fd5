//! What the kubelet changed without a feature gate.

use skiff_release::{Span, Version};

/// The `Created` and `Started` Events name their container in the message too.
pub(crate) const EVENTS_NAME_THE_CONTAINER: Span = Span::until(Version::V1_34);

/// A PodCertificateRequest carries a signing request, in place of a key and a proof.
pub(crate) const PKCS10_REQUESTS: Span = Span::since(Version::V1_36);
