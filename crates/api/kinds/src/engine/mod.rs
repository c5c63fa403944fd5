//! What every kind is built from. Knows no kind.

pub(crate) mod checks;
pub(crate) mod column;
pub(crate) mod cursor;
pub(crate) mod defaults;
pub(crate) mod editor;
pub(crate) mod kind;
pub(crate) mod metadata;
pub(crate) mod report;
pub(crate) mod resource;
pub(crate) mod rules;
pub(crate) mod scaling;
pub(crate) mod strategy;
pub(crate) mod subresource;
#[cfg(test)]
pub(crate) mod testing;
