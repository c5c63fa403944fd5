//! Who makes a request, and whether they may: authenticators, RBAC, impersonation and the default policy.

mod attributes;
mod authenticator;
mod authorizer;
mod bootstrap;
mod certificates;
mod error;
mod escalation;
mod impersonation;
pub mod json;
mod jwt;
mod policy;
mod rule;
mod service_accounts;
mod token_file;
mod user;

pub use attributes::{Attributes, Target};
pub use authenticator::{Authenticator, AuthenticatorConfig};
pub use authorizer::{Authorizer, Mode};
pub use bootstrap::bootstrap_policy;
pub use certificates::{PeerIdentity, crypto_provider};
pub use error::{ConfigError, Unauthenticated};
pub use service_accounts::{BoundObjects, ServiceAccountTokens};
pub use user::User;
