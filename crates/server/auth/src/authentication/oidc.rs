//! OpenID Connect: the ID tokens of an issuer, checked against the keys that it publishes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use skiff_callout::{Credentials, Endpoint};
use skiff_identity::User;
use skiff_meta::time::Timestamp;
use skiff_value::Value;

use super::claims::{ClaimRules, one_or_many};
use super::jwt::{self, PublicKey};
use crate::error::Unauthenticated;
use crate::json::{items, text};

const TIMEOUT: Duration = Duration::from_secs(10);
/// A token that no known key signed makes us ask for the keys again, but not more often than this.
const REFETCH_INTERVAL: Duration = Duration::from_secs(1);
/// A key that the issuer has withdrawn is trusted for this long at most, if the issuer can be reached.
const KEY_LIFETIME: Duration = Duration::from_secs(3600);
const CLOCK_SKEW_SECONDS: f64 = 300.0;

pub(super) struct Issuer {
    keys: Arc<KeySet>,
    /// A token must be for one of them.
    audiences: Vec<String>,
    rules: ClaimRules,
}

/// Where an issuer's keys come from.
#[derive(PartialEq)]
pub(super) struct KeySource {
    pub(super) issuer_url: String,
    /// The well-known place under the issuer's URL if there is none.
    pub(super) discovery_url: Option<String>,
    /// The system's authorities if empty.
    pub(super) ca_pem: Vec<u8>,
    pub(super) algorithms: Vec<String>,
}

struct KeySet {
    source: KeySource,
    credentials: Credentials,
    discovery: Endpoint,
    /// With the time of the last attempt to fetch them.
    keys: RwLock<(Arc<[PublicKey]>, Option<Instant>)>,
    fetching: tokio::sync::Mutex<()>,
}

/// The user of a token. Only the issuer that it names is called.
pub(super) async fn identify(issuers: &[Issuer], token: &[u8]) -> Result<User, Unauthenticated> {
    let named = jwt::unverified_claims(token).and_then(|claims| {
        issuers
            .iter()
            .find(|issuer| claims["iss"] == *issuer.keys.source.issuer_url)
    });
    let issuer = named.ok_or(Unauthenticated::UnknownToken)?;

    let claims = issuer
        .keys
        .verify(token)
        .await
        .ok_or(Unauthenticated::UnknownToken)?;
    issuer.check(&claims)?;
    issuer.rules.user(claims)
}

impl Issuer {
    /// It takes over the keys that a `previous` one has from the same source, so that a reload locks nobody out
    /// while the issuer is down.
    pub(super) fn new(
        source: KeySource,
        audiences: Vec<String>,
        rules: ClaimRules,
        previous: &[Issuer],
    ) -> Result<Self, String> {
        let keys = match previous.iter().find(|issuer| issuer.keys.source == source) {
            Some(issuer) => issuer.keys.clone(),
            None => Arc::new(KeySet::new(source)?),
        };
        Ok(Self {
            keys,
            audiences,
            rules,
        })
    }

    fn check(&self, claims: &Value) -> Result<(), Unauthenticated> {
        let now = Timestamp::now().as_second() as f64;
        let is_early = claims["nbf"]
            .as_f64()
            .is_some_and(|start| start > now + CLOCK_SKEW_SECONDS);
        if is_early || claims["exp"].as_f64().is_none_or(|end| end < now) {
            return Err(Unauthenticated::Expired);
        }

        let audiences = one_or_many(&claims["aud"]).unwrap_or_default();
        if self
            .audiences
            .iter()
            .any(|wanted| audiences.contains(&wanted.as_str()))
        {
            Ok(())
        } else {
            Err(Unauthenticated::WrongAudience)
        }
    }
}

impl KeySet {
    fn new(source: KeySource) -> Result<Self, String> {
        let credentials = Credentials {
            ca_pem: source.ca_pem.clone(),
            ..Credentials::default()
        };
        let url = source.discovery_url.clone().unwrap_or_else(|| {
            let root = source.issuer_url.trim_end_matches('/');
            format!("{root}/.well-known/openid-configuration")
        });

        Ok(Self {
            source,
            discovery: Endpoint::new(&url, &credentials).map_err(|why| why.to_string())?,
            credentials,
            keys: RwLock::default(),
            fetching: tokio::sync::Mutex::default(),
        })
    }

    /// The claims of a token that one of the keys signed.
    async fn verify(&self, token: &[u8]) -> Option<Value> {
        match jwt::verify(token, &self.keys_newer_than(KEY_LIFETIME).await) {
            Some(claims) => Some(claims),
            None => jwt::verify(token, &self.keys_newer_than(REFETCH_INTERVAL).await),
        }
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
        if discovery["issuer"] != *self.source.issuer_url || !url.starts_with("https://") {
            return Err(
                "its discovery document names another issuer, or no https:// jwks_uri".into(),
            );
        }

        let set =
            fetch_document(&Endpoint::new(url, &self.credentials).map_err(|why| why.to_string())?)
                .await?;
        let algorithms = &self.source.algorithms;
        Ok(items(&set["keys"])
            .iter()
            .flat_map(|key| {
                algorithms
                    .iter()
                    .filter_map(|name| PublicKey::from_jwk(key, name))
            })
            .collect())
    }
}

async fn fetch_document(endpoint: &Endpoint) -> Result<Value, String> {
    serde_json::from_slice(&endpoint.get(TIMEOUT).await.map_err(|why| why.to_string())?)
        .map_err(|why| why.to_string())
}
