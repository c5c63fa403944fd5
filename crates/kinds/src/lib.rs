//! Defaults, validation, status rules and columns of the built-in kinds.
