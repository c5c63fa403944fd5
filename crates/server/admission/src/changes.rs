//! What changed in admission between releases, without a gate.

use skiff_release::{Span, Version};

/// The plugin NodeDeclaredFeatureValidator.
pub(crate) const NODE_DECLARED_FEATURE_VALIDATOR: Span = Span::since(Version::V1_35);

/// The plugin PodResizeValidator.
pub(crate) const POD_RESIZE_VALIDATOR: Span = Span::since(Version::V1_36);

/// A node must declare that it can resize the CPU of a Guaranteed pod.
pub(crate) const DECLARED_GUARANTEED_CPU_RESIZE: Span = Span::new(Version::V1_35, Version::V1_35);

/// A node must declare that it can resize an init container that is no sidecar.
pub(crate) const DECLARED_INIT_CONTAINER_RESIZE: Span = Span::since(Version::V1_36);

/// An apply configuration can be merged into an object that has two items with one key.
pub(crate) const MUTATION_OF_DUPLICATES: Span = Span::since(Version::V1_35);

/// An audit event lists many failed validations, and no longer the first alone.
pub(crate) const ALL_AUDITED_FAILURES: Span = Span::since(Version::V1_37);

/// The refusal of a node's token no longer speaks of the pod's volumes.
pub(crate) const SHORT_AUDIENCE_REFUSAL: Span = Span::since(Version::V1_37);
