//! What Kubernetes changed in these rules without a feature gate.

use skiff_release::{Span, Version};

/// A quota counts what pods request under the name that is made from a device class's.
pub(crate) const DEVICE_CLASS_REQUESTS: Span = Span::since(Version::V1_35);
/// A resize compares the pod's totals, and no longer each container's amounts.
pub(crate) const RESIZE_BY_TOTAL: Span = Span::since(Version::V1_37);
