//! OpenID Connect: ID tokens of one issuer, checked against the keys that it publishes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use skiff_callout::{Credentials, Endpoint};
use skiff_identity::user::{CREDENTIAL_ID, User};
use skiff_meta::time::Timestamp;
use skiff_value::Value;

use super::jwt::{self, PublicKey};
use crate::error::{ConfigError, Unauthenticated};
use crate::json::{items, text};

const TIMEOUT: Duration = Duration::from_secs(10);
/// A token that no known key signed makes us ask for the keys again, but not more often than this.
const REFETCH_INTERVAL: Duration = Duration::from_secs(1);
/// A key that the issuer has withdrawn is trusted for this long at most, if the issuer can be reached.
const KEY_LIFETIME: Duration = Duration::from_secs(3600);
const CLOCK_SKEW_SECONDS: f64 = 300.0;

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

pub(crate) struct Oidc {
    config: OidcConfig,
    credentials: Credentials,
    discovery: Endpoint,
    /// With the time of the last attempt to fetch them.
    keys: RwLock<(Arc<[PublicKey]>, Option<Instant>)>,
    fetching: tokio::sync::Mutex<()>,
}

impl Oidc {
    pub(crate) fn new(config: OidcConfig) -> Result<Self, ConfigError> {
        if !config.issuer_url.starts_with("https://") {
            return Err(ConfigError::Oidc(
                "--oidc-issuer-url must start with https://".into(),
            ));
        }
        if let Some(unknown) = config
            .signing_algorithms
            .iter()
            .find(|name| !jwt::is_algorithm(name))
        {
            return Err(ConfigError::Oidc(format!(
                "{unknown} is not supported; --oidc-signing-algs takes RS, PS, ES256 and ES384"
            )));
        }

        let credentials = Credentials {
            ca_pem: config.ca_pem.clone(),
            ..Credentials::default()
        };
        let url = format!(
            "{}/.well-known/openid-configuration",
            config.issuer_url.trim_end_matches('/')
        );
        let discovery =
            Endpoint::new(&url, &credentials).map_err(|why| ConfigError::Oidc(why.to_string()))?;

        Ok(Self {
            config,
            credentials,
            discovery,
            keys: RwLock::default(),
            fetching: tokio::sync::Mutex::default(),
        })
    }

    pub(crate) async fn identify(&self, token: &[u8]) -> Result<User, Unauthenticated> {
        // Other tokens must not make us call the issuer.
        jwt::unverified_claims(token)
            .filter(|claims| claims["iss"] == *self.config.issuer_url)
            .ok_or(Unauthenticated::UnknownToken)?;

        let claims = match jwt::verify(token, &self.keys_newer_than(KEY_LIFETIME).await) {
            Some(claims) => claims,
            None => jwt::verify(token, &self.keys_newer_than(REFETCH_INTERVAL).await)
                .ok_or(Unauthenticated::UnknownToken)?,
        };
        self.check(&claims)?;
        self.user(&claims)
    }

    /// If the issuer does not answer, the keys that we have.
    async fn keys_newer_than(&self, age: Duration) -> Arc<[PublicKey]> {
        let fresh = || {
            Some(self.keys.read().clone())
                .filter(|(_, asked)| asked.is_some_and(|asked| asked.elapsed() < age))
        };
        if let Some((keys, _)) = fresh() {
            return keys;
        }

        let _fetching = self.fetching.lock().await;
        if let Some((keys, _)) = fresh() {
            return keys;
        }
        let fetched = self
            .fetch()
            .await
            .inspect_err(|why| tracing::warn!("cannot get the OIDC issuer's keys: {why}"));
        let mut keys = self.keys.write();
        *keys = (
            fetched.unwrap_or_else(|_| keys.0.clone()),
            Some(Instant::now()),
        );
        keys.0.clone()
    }

    async fn fetch(&self) -> Result<Arc<[PublicKey]>, String> {
        let discovery = fetch_document(&self.discovery).await?;
        let url = text(&discovery["jwks_uri"]);
        if discovery["issuer"] != *self.config.issuer_url || !url.starts_with("https://") {
            return Err(
                "its discovery document names another issuer, or no https:// jwks_uri".into(),
            );
        }

        let set =
            fetch_document(&Endpoint::new(url, &self.credentials).map_err(|why| why.to_string())?)
                .await?;
        let algorithms = &self.config.signing_algorithms;
        Ok(items(&set["keys"])
            .iter()
            .flat_map(|key| {
                algorithms
                    .iter()
                    .filter_map(|name| PublicKey::from_jwk(key, name))
            })
            .collect())
    }

    fn check(&self, claims: &Value) -> Result<(), Unauthenticated> {
        let now = Timestamp::now().as_second() as f64;
        let is_early = claims["nbf"]
            .as_f64()
            .is_some_and(|start| start > now + CLOCK_SKEW_SECONDS);
        if is_early || claims["exp"].as_f64().is_none_or(|end| end < now) {
            return Err(Unauthenticated::Expired);
        }

        if !one_or_many(&claims["aud"])
            .is_some_and(|audiences| audiences.contains(&&*self.config.client_id))
        {
            return Err(Unauthenticated::WrongAudience);
        }

        match self
            .config
            .required_claims
            .iter()
            .find(|(claim, wanted)| claims[claim] != **wanted)
        {
            Some((claim, _)) => Err(Unauthenticated::Claim(claim.clone())),
            None => Ok(()),
        }
    }

    fn user(&self, claims: &Value) -> Result<User, Unauthenticated> {
        let OidcConfig {
            issuer_url,
            username_claim,
            groups_claim,
            groups_prefix,
            ..
        } = &self.config;
        let bad = |claim: &str| Unauthenticated::Claim(claim.into());

        let name = claims[username_claim]
            .as_str()
            .filter(|name| !name.is_empty())
            .ok_or_else(|| bad(username_claim))?;
        if username_claim == "email"
            && claims
                .get("email_verified")
                .is_some_and(|verified| *verified != true)
        {
            return Err(bad("email_verified"));
        }

        let name = match self.config.username_prefix.as_deref().unwrap_or_default() {
            "" if username_claim != "email" => format!("{issuer_url}#{name}"),
            "-" => name.into(),
            prefix => format!("{prefix}{name}"),
        };

        let groups = groups_claim
            .as_ref()
            .map(|claim| one_or_many(&claims[claim]).ok_or_else(|| bad(claim)))
            .transpose()?;
        let groups = groups
            .into_iter()
            .flatten()
            .map(|group| format!("{groups_prefix}{group}"))
            .collect();

        let extra = claims["jti"]
            .as_str()
            .map(|id| (CREDENTIAL_ID.to_owned(), vec![format!("JTI={id}")]));
        Ok(User {
            name,
            groups,
            extra: extra.into_iter().collect(),
            ..User::default()
        }
        .with_authentication_group())
    }
}

async fn fetch_document(endpoint: &Endpoint) -> Result<Value, String> {
    serde_json::from_slice(&endpoint.get(TIMEOUT).await.map_err(|why| why.to_string())?)
        .map_err(|why| why.to_string())
}

/// A claim that is missing, a string, or a list of strings.
fn one_or_many(claim: &Value) -> Option<Vec<&str>> {
    match claim {
        Value::Null => Some(Vec::new()),
        Value::Array(items) => items.iter().map(Value::as_str).collect(),
        one => one.as_str().map(|one| vec![one]),
    }
}
