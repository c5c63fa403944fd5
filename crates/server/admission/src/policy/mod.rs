//! Admission policies. `validating` and `mutating` are the two plugins, and the other files what they share.

mod binding;
pub(crate) mod mutating;
pub(crate) mod param_access;
mod registry;
mod spec;
pub(crate) mod validating;

const GROUP: &str = "admissionregistration.k8s.io";
