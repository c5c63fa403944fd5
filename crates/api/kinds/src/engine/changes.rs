//! What Kubernetes changed about the types that all kinds share without a gate.

use skiff_release::{Span, Version};

/// An owner reference is reported at its index, and what it or a manager lacks is `Required`.
pub(super) const PRECISE_METADATA_CAUSES: Span = Span::since(Version::V1_37);

/// What a condition lacks is `Required`, and a repeated one is reported as a whole.
pub(super) const PRECISE_CONDITION_CAUSES: Span = Span::since(Version::V1_37);

/// The metadata of a `Scale` is no longer validated.
pub(super) const SCALE_METADATA_UNCHECKED: Span = Span::since(Version::V1_37);

/// What is wrong with a label is put in other words.
pub(super) const OLDER_LABEL_WORDS: Span = Span::until(Version::V1_34);
