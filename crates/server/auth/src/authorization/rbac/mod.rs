//! Role-based access control: rules, the index of roles and bindings, and a new cluster's roles.

pub(crate) mod bootstrap;
pub(crate) mod policy;
pub(crate) mod rule;
