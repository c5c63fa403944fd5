//! Who makes a request, and whether they may.
//!
//! An [`Authenticator`] turns a request's certificate, token or proxy headers into a [`User`]. An
//! [`Authorizer`] is given the request's [`Attributes`], asks each [`Mode`] of
//! `--authorization-mode` in turn, and returns a [`Decision`]. It also checks impersonation, keeps
//! users from granting what they do not hold, and answers access reviews.
//!
//! Both can take their settings from a configuration file, and read it again when told to.
//!
//! Neither knows the store. The apiserver passes each change of a role or a binding to
//! [`Authorizer::observe`], and lends its cache through [`BoundObjects`] and [`NodeObjects`].
//!
//! Start reading in `authentication/authenticator.rs` and `authorization/authorizer.rs`. API objects
//! are read through [`skiff_schema::Cursor`], so that a misspelt field fails a test.

mod authentication;
mod authorization;
mod changes;
mod config_file;
mod error;
pub mod json;
mod lines;
pub mod pod_references;
mod response_cache;
mod user_info;
mod webhook;

pub use authentication::authenticator::{Authenticator, AuthenticatorConfig, PeerIdentity};
pub use authentication::front_proxy::{FrontProxyConfig, identity_headers};
pub use authentication::oidc_flags::OidcConfig;
pub use authentication::service_accounts::{BoundObjects, ServiceAccountTokens};
pub use authorization::attributes::{Attributes, Selectors, Target};
pub use authorization::authorizer::{Authorizer, Explain, Mode};
pub use authorization::decision::Decision;
pub use authorization::impersonation::Impersonation;
pub use authorization::node::NodeObjects;
pub use authorization::rbac::bootstrap::bootstrap_policy;
pub use error::{ConfigError, Unauthenticated};
pub use skiff_callout::crypto_provider;
pub use skiff_identity::{User, bearer_token};
pub use webhook::WebhookConfig;
