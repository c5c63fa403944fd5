//! What Kubernetes changed in definitions without a gate.

use skiff_release::Span;
use skiff_release::Version::{V1_36, V1_37};

/// Who changes a definition's metadata through its status comes to own that change.
pub(super) const STATUS_OWNS_METADATA: Span = Span::since(V1_36);
/// A definition's table shows more than its name and time.
pub(super) const DEFINITION_COLUMNS: Span = Span::since(V1_37);
/// A set of objects or of lists is warned of.
pub(super) const COMPOUND_SET_WARNING: Span = Span::since(V1_37);
