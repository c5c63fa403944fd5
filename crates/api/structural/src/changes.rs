//! What Kubernetes changed in custom schemas without a gate.

use skiff_release::{Span, Version};

/// A format must suit its type, and those of numbers limit their range.
pub(crate) const FORMATS_BY_TYPE: Span = Span::since(Version::V1_36);

/// A broken rule is reported with the value instead of its type, or with neither if it is an object or a list.
pub(crate) const RULES_SHOW_VALUES: Span = Span::since(Version::V1_35);
