//! What `make generate` reads from each release's Go modules.

pub(crate) mod apis;
pub(crate) mod dependencies;
pub(crate) mod gates;
