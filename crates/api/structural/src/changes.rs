//! What Kubernetes changed in custom schemas without a gate.

use skiff_release::{Span, Version};

/// A format must suit its type, and those of numbers limit their range.
pub(crate) const FORMATS_BY_TYPE: Span = Span::since(Version::V1_36);

/// The error of a broken rule shows a scalar's value, and no longer its type.
pub(crate) const RULES_SHOW_VALUES: Span = Span::since(Version::V1_35);
