//! What Kubernetes changed in these kinds without a gate.

use skiff_release::Span;
use skiff_release::Version::{V1_35, V1_36, V1_37};

/// Pod certificate requests are v1beta1 and have user annotations, and the names in a certificate are checked.
pub(super) const BETA_POD_REQUESTS: Span = Span::since(V1_35);
/// A PKCS#10 request may take the place of a key with its proof of possession.
pub(super) const PKCS10_REQUESTS: Span = Span::since(V1_36);
/// A writer does not come to own the parts of a pod certificate request that its endpoint ignores.
pub(super) const IGNORED_PARTS_UNOWNED: Span = Span::since(V1_37);
