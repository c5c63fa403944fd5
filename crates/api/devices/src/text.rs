//! The type of all names.

/// A string that is cheap to clone.
pub type Text = std::sync::Arc<str>;
