//! What the controllers can be told.

/// Which controllers run, and how.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {}
