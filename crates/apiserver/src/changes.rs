//! What Kubernetes' apiserver changed without a gate.

use skiff_release::{Span, Version};

/// Deleting an unreadable value can be a dry run, and a readable one is then a conflict instead of an invalid request.
pub(crate) const UNSAFE_DELETE_DRY_RUN: Span = Span::since(Version::V1_37);

/// `/statusz` and `/flagz` as objects of `config.k8s.io`, in each of its versions.
pub(crate) const STRUCTURED_PAGES: [(&str, Span); 2] = [
    ("v1alpha1", Span::since(Version::V1_35)),
    ("v1beta1", Span::since(Version::V1_36)),
];

/// An update whose fields cannot be attributed keeps the stored `managedFields` instead of losing them.
pub(crate) const FAILED_TRACKING_KEEPS_MANAGERS: Span = Span::since(Version::V1_37);
