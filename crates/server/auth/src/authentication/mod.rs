//! Who makes a request. `authenticator.rs` tries each kind of credential in turn.

pub(crate) mod authenticator;
pub(crate) mod front_proxy;
mod jwt;
pub(crate) mod oidc;
pub(crate) mod service_accounts;
mod token_file;
mod webhook;
