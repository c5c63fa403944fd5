//! What every kind is built from. Knows no kind.

mod changes;
pub(crate) mod column;
pub(crate) mod defaults;
pub(crate) mod expressions;
pub(crate) mod family;
pub(crate) mod flaws;
pub(crate) mod gated;
pub(crate) mod kind;
pub(crate) mod metadata;
pub(crate) mod resource;
pub(crate) mod rules;
pub(crate) mod scaling;
pub(crate) mod strategy;
pub(crate) mod subresource;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod types;
