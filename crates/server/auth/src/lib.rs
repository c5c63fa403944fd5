//! Who makes a request, and whether they may: authenticators, authorizers, impersonation and the default policy.

mod abac;
mod attributes;
mod authenticator;
mod authorizer;
mod bootstrap;
mod error;
mod escalation;
mod front_proxy;
mod impersonation;
pub mod json;
mod jwt;
mod lines;
mod memo;
mod node;
mod oidc;
mod policy;
mod reviews;
mod rule;
mod service_accounts;
mod token_file;
mod webhook;

pub use attributes::{Attributes, Selectors, Target};
pub use authenticator::{Authenticator, AuthenticatorConfig, PeerIdentity};
pub use authorizer::{Authorizer, Explain, Mode, Opinion};
pub use bootstrap::bootstrap_policy;
pub use error::{ConfigError, Unauthenticated};
pub use front_proxy::{FrontProxyConfig, identity_headers};
pub use node::NodeObjects;
pub use oidc::OidcConfig;
pub use service_accounts::{BoundObjects, ServiceAccountTokens};
pub use skiff_callout::crypto_provider;
pub use skiff_identity::{User, bearer_token};
pub use webhook::WebhookConfig;
