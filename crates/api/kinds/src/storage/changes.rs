//! What Kubernetes changed about storage without a gate.

use skiff_release::{Span, Version};

/// A missing driver name is no longer `Invalid` as well.
pub(super) const MISSING_DRIVER_ONLY_REQUIRED: Span = Span::since(Version::V1_35);

/// Changing a StorageClass is `Invalid`, not `Forbidden`.
pub(super) const CLASS_CHANGES_INVALID: Span = Span::since(Version::V1_36);

/// An update checks a VolumeAttachment's driver and volume names too.
pub(super) const ATTACHMENT_NAMES_ALWAYS_CHECKED: Span = Span::since(Version::V1_36);

/// CSINode has a `status` subresource.
pub(super) const CSI_NODE_STATUS: Span = Span::since(Version::V1_37);
