//! Finds the built-in types that rules name.

use skiff_schema::Type;

/// As the newest version of Kubernetes that has it declares it.
pub(crate) fn builtin(name: &str) -> &'static Type {
    skiff_schema::builtin(name).unwrap_or_else(|| panic!("the facts table lacks {name}"))
}
