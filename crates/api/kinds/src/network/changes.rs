//! What Kubernetes changed about networking without a gate.

use skiff_release::{Span, Version};

/// `trafficDistribution: PreferClose` gets a warning.
pub(super) const PREFER_CLOSE_DEPRECATED: Span = Span::since(Version::V1_35);

/// A relaxed Service name in an Ingress's stored default backend counts as in use.
pub(super) const STORED_DEFAULT_BACKEND_MAY_STAY: Span = Span::since(Version::V1_35);

/// `externalIPs` gets a warning.
pub(super) const EXTERNAL_IPS_DEPRECATED: Span = Span::since(Version::V1_36);

/// Only a create checks a NetworkPolicy's name.
pub(super) const POLICY_NAME_CHECKED_ONCE: Span = Span::since(Version::V1_36);

/// `kubectl get` marks the default IngressClass.
pub(super) const DEFAULT_INGRESS_CLASS_MARKED: Span = Span::since(Version::V1_36);

/// A write to a ServiceCIDR's status comes to own none of its metadata.
pub(super) const RANGE_STATUS_OWNS_NO_METADATA: Span = Span::since(Version::V1_36);

/// The apiserver deletes a Service's Endpoints with it. Later that is left to their controller.
pub(super) const ENDPOINTS_GO_WITH_SERVICE: Span = Span::until(Version::V1_36);
