//! What Kubernetes changed in these kinds without a gate.

use skiff_release::Span;
use skiff_release::Version::{V1_35, V1_36, V1_37};

/// Pod certificate requests are v1beta1 and have user annotations, and the names in a certificate are checked.
pub(super) const BETA_POD_REQUESTS: Span = Span::since(V1_35);
/// A PKCS#10 request may take the place of a key with its proof of possession.
pub(super) const PKCS10_REQUESTS: Span = Span::since(V1_36);
/// Who applies metadata through the status, where it has no effect, does not come to own it.
pub(super) const STATUS_OWNS_NO_METADATA: Span = Span::since(V1_37);
