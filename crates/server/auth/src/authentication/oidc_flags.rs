//! The `--oidc-*` flags, which describe one JWT issuer.

use super::claims::{ClaimRules, Mapping};
use super::jwt;
use super::oidc::{Issuer, KeySource};
use crate::error::ConfigError;

/// Which ID tokens count, and how their claims become a user. The fields are kube-apiserver's `--oidc-*` flags.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct OidcConfig {
    pub issuer_url: String,
    pub client_id: String,
    /// The system's authorities if empty.
    pub ca_pem: Vec<u8>,
    pub username_claim: String,
    /// `-` for none. Without one, any claim but `email` gets the issuer and a `#`.
    pub username_prefix: Option<String>,
    pub groups_claim: Option<String>,
    pub groups_prefix: String,
    pub required_claims: Vec<(String, String)>,
    pub signing_algorithms: Vec<String>,
}

impl OidcConfig {
    pub(super) fn into_issuer(self) -> Result<Issuer, ConfigError> {
        if !self.issuer_url.starts_with("https://") {
            return Err(ConfigError::Oidc(
                "--oidc-issuer-url must start with https://".into(),
            ));
        }
        if let Some(unknown) = self
            .signing_algorithms
            .iter()
            .find(|name| !jwt::is_algorithm(name))
        {
            return Err(ConfigError::Oidc(format!(
                "{unknown} is not supported; --oidc-signing-algs takes RS, PS, ES256 and ES384"
            )));
        }

        let prefix = match self.username_prefix.as_deref().unwrap_or_default() {
            "" if self.username_claim != "email" => format!("{}#", self.issuer_url),
            "-" => String::new(),
            prefix => prefix.into(),
        };
        let rules = ClaimRules {
            required: self.required_claims,
            username: Some(Mapping::Claim {
                claim: self.username_claim,
                prefix,
            }),
            groups: self.groups_claim.map(|claim| Mapping::Claim {
                claim,
                prefix: self.groups_prefix,
            }),
            ..ClaimRules::default()
        };

        let source = KeySource {
            issuer_url: self.issuer_url,
            discovery_url: None,
            ca_pem: self.ca_pem,
            algorithms: self.signing_algorithms,
        };
        Issuer::new(source, vec![self.client_id], rules, &[]).map_err(ConfigError::Oidc)
    }
}
