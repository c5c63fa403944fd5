//! Who makes a request. `authenticator.rs` tries each kind of credential in turn.

pub(crate) mod authenticator;
mod bootstrap_tokens;
mod claims;
mod configuration;
pub(crate) mod front_proxy;
mod jwt;
mod oidc;
pub(crate) mod oidc_flags;
pub(crate) mod service_accounts;
mod token_file;
mod webhook;
