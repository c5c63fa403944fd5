//! Names, selectors, quantities and Status errors.
