//! Turns a request's credentials into a user: the client certificate first, then the bearer token, else anonymous.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::server::NoClientAuth;
use rustls::server::danger::ClientCertVerifier;
use skiff_identity::{ClientCa, ClientCertificate, User, bearer_token};
use skiff_release::{Gate, Release};
use skiff_schema::Cursor;
use skiff_value::{Value, json};

use super::bootstrap_tokens;
use super::configuration::{self, Configuration};
use super::front_proxy::{FrontProxy, FrontProxyConfig};
use super::oidc::{self, Issuer};
use super::oidc_flags::OidcConfig;
use super::service_accounts::{BoundObjects, ServiceAccountTokens};
use super::token_file::TokenFile;
use super::webhook::TokenIdentity;
use crate::config_file::ConfigFile;
use crate::error::{ConfigError, Unauthenticated};
use crate::webhook::{Webhook, WebhookConfig};

/// The credentials that a server accepts.
#[derive(Default)]
pub struct AuthenticatorConfig {
    /// The authorities whose client certificates count.
    pub client_ca_pem: Option<Vec<u8>>,
    /// The proxies that may name the user in headers.
    pub front_proxy: Option<FrontProxyConfig>,
    /// A CSV file of `token,user,uid,"group1,group2"`.
    pub token_file: Option<PathBuf>,
    /// Whether a request without credentials goes on as `system:anonymous`.
    pub anonymous: bool,
    /// Whether that was asked for, so that the configuration file may not decide it.
    pub anonymous_is_explicit: bool,
    /// Whether the bootstrap tokens in `kube-system` count.
    pub bootstrap_tokens: bool,
    /// An AuthenticationConfiguration. It excludes `oidc`.
    pub config_file: Option<PathBuf>,
    /// Its gates and its CEL apply.
    pub release: Release,
    /// The keys of service-account tokens.
    pub service_accounts: Option<Arc<ServiceAccountTokens>>,
    /// An issuer whose ID tokens count.
    pub oidc: Option<OidcConfig>,
    /// Asked about tokens that nothing else knows.
    pub webhook: Option<WebhookConfig>,
}

/// What a connection's certificate proves. The default is a connection without one.
#[derive(Clone, Debug, Default)]
pub struct PeerIdentity {
    client: ClientCertificate,
    proxy: ClientCertificate,
}

/// Decides who makes a request.
pub struct Authenticator {
    client_ca: Option<ClientCa>,
    front_proxy: Option<FrontProxy>,
    /// The clients' and the proxies' authorities together: the handshake asks for a certificate of either.
    handshake_ca: Option<Arc<ClientCa>>,
    tokens: TokenFile,
    anonymous: Option<Arc<User>>,
    /// Without any, every path is open to the anonymous user.
    anonymous_paths: Vec<String>,
    service_accounts: Option<Arc<ServiceAccountTokens>>,
    bootstrap_tokens: bool,
    oidc: Option<Issuer>,
    config_file: Option<ConfigFile<Configuration>>,
    release: Release,
    webhook: Option<Webhook<Option<TokenIdentity>>>,
}

impl Authenticator {
    /// Reads the token file and the CA bundle, once.
    pub fn new(config: AuthenticatorConfig) -> Result<Self, ConfigError> {
        let release = config.release;
        let has_uid_headers = config
            .front_proxy
            .as_ref()
            .is_some_and(|proxy| !proxy.uid_headers.is_empty());
        if has_uid_headers && !release.on(Gate::RemoteRequestHeaderUID) {
            return Err(ConfigError::UidHeaders);
        }

        let config_file = config.open_file()?;
        let configured = config_file.as_ref().map(ConfigFile::current);
        let anonymous = configured.as_ref().and_then(|it| it.anonymous.as_ref());
        let allows_anonymous = anonymous.map_or(config.anonymous, |it| it.enabled);
        let anonymous_conditions = anonymous.into_iter().flat_map(|it| &it.conditions);

        let client_ca_pem = config.client_ca_pem.as_deref();
        let proxy_ca_pem = config.front_proxy.as_ref().map(|proxy| &*proxy.ca_pem);
        let bundles: Vec<_> = client_ca_pem.into_iter().chain(proxy_ca_pem).collect();
        let both = bundles.join(&b'\n');

        let reads_uids = release.on(Gate::AllowParsingUserUIDFromCertAuth);
        let client_ca = client_ca_pem.map(ClientCa::new).transpose()?;
        let front_proxy = config.front_proxy.map(FrontProxy::new).transpose()?;
        let handshake_ca = (!both.is_empty())
            .then(|| ClientCa::new(&both))
            .transpose()?;
        let tokens = config
            .token_file
            .as_deref()
            .map(TokenFile::read)
            .transpose()?;

        Ok(Authenticator {
            client_ca: client_ca.map(|it| it.reading_uids(reads_uids)),
            front_proxy,
            handshake_ca: handshake_ca.map(Arc::new),
            tokens: tokens.unwrap_or_default(),
            anonymous: allows_anonymous.then(|| Arc::new(User::anonymous())),
            anonymous_paths: anonymous_conditions.map(|it| it.path.clone()).collect(),
            service_accounts: config.service_accounts,
            bootstrap_tokens: config.bootstrap_tokens,
            oidc: config.oidc.map(OidcConfig::into_issuer).transpose()?,
            config_file,
            release,
            webhook: config.webhook.as_ref().map(Webhook::new).transpose()?,
        })
    }

    /// Takes in the configuration file if it has changed. A bad one is logged, and changes nothing.
    pub fn reload(&self) {
        if let Some(file) = &self.config_file {
            let own_issuers = own_issuers(self.service_accounts.as_deref());
            file.reload(|content, previous| {
                configuration::read(content, self.release, own_issuers, Some(previous))
            });
        }
    }

    /// For the TLS server. It asks for a certificate and checks that the client holds its key, but lets any chain
    /// through, so that a bad one is a 401 and not a failed handshake. [`Self::connection`] judges the chain.
    pub fn client_verifier(&self) -> Arc<dyn ClientCertVerifier> {
        match &self.handshake_ca {
            Some(client_ca) => client_ca.clone(),
            None => Arc::new(NoClientAuth),
        }
    }

    /// Verifies the chain that a client presented, once for its connection.
    pub fn connection(&self, chain: &[CertificateDer]) -> PeerIdentity {
        PeerIdentity {
            client: self
                .client_ca
                .as_ref()
                .map(|client_ca| client_ca.identify(chain))
                .unwrap_or_default(),
            proxy: self
                .front_proxy
                .as_ref()
                .map(|proxy| proxy.identify(chain))
                .unwrap_or_default(),
        }
    }

    /// The user that a front proxy names in a request's headers. It goes before every other credential.
    pub fn proxied(&self, peer: &PeerIdentity, headers: &http::HeaderMap) -> Option<Arc<User>> {
        self.front_proxy
            .as_ref()?
            .user(&peer.proxy, headers)
            .map(Arc::new)
    }

    /// The user of one request. A bad credential never falls back to anonymous. If the token is unknown, it is for
    /// [`Self::authenticate_remotely`] to say.
    pub fn authenticate(
        &self,
        peer: &PeerIdentity,
        authorization_header: Option<&[u8]>,
        objects: &dyn BoundObjects,
    ) -> Result<Arc<User>, Unauthenticated> {
        let token = authorization_header.and_then(bearer_token);
        match (peer.client.user(), token) {
            (Some(Ok(user)), _) => Ok(user),
            (_, Some(token)) => self
                .local_token(token, objects)
                .and_then(|found| self.require_api_audience(found)),
            (Some(Err(error)), None) => Err(Unauthenticated::Certificate(error)),
            (None, None) => self.anonymous.clone().ok_or(Unauthenticated::NoCredentials),
        }
    }

    /// Refuses a request without credentials if its path is not open to such.
    pub fn check_path(&self, user: Arc<User>, path: &str) -> Result<Arc<User>, Unauthenticated> {
        let is_closed = !self.anonymous_paths.is_empty()
            && self
                .anonymous
                .as_ref()
                .is_some_and(|anonymous| Arc::ptr_eq(anonymous, &user))
            && !self.anonymous_paths.iter().any(|open| open == path);
        if is_closed {
            Err(Unauthenticated::NoCredentials)
        } else {
            Ok(user)
        }
    }

    /// Whether an unknown token may be in a Secret that the cache does not have yet.
    pub fn may_be_bootstrap_token(&self, authorization_header: Option<&[u8]>) -> bool {
        self.bootstrap_tokens
            && authorization_header
                .and_then(bearer_token)
                .is_some_and(bootstrap_tokens::is_well_formed)
    }

    /// The user of a token that this server does not know, from the OIDC issuer's keys or the webhook.
    pub async fn authenticate_remotely(
        &self,
        authorization_header: Option<&[u8]>,
    ) -> Result<Arc<User>, Unauthenticated> {
        let token = authorization_header
            .and_then(bearer_token)
            .ok_or(Unauthenticated::UnknownToken)?;
        self.require_api_audience(self.remote_token(token, self.api_audiences()).await?)
    }

    /// The status of a TokenReview with this spec.
    pub async fn review_token(&self, spec: &Value, objects: &(dyn BoundObjects + Sync)) -> Value {
        let spec = Cursor::of(spec, "authentication.v1.TokenReviewSpec");
        let token = spec.get("token").str().as_bytes();
        let asked = spec.get("audiences").to_strings();
        let wanted = if asked.is_empty() {
            self.api_audiences()
        } else {
            &asked
        };

        let found = match self.local_token(token, objects) {
            Err(Unauthenticated::UnknownToken) => self.remote_token(token, wanted).await,
            found => found,
        };

        match found.and_then(|(user, audiences)| Ok((user, shared_audiences(wanted, &audiences)?)))
        {
            Ok((user, audiences)) if audiences.is_empty() => {
                json!({"authenticated": true, "user": user})
            }
            Ok((user, audiences)) => {
                json!({"authenticated": true, "user": user, "audiences": audiences})
            }
            Err(refusal) => json!({"user": {}, "error": refusal.to_string()}),
        }
    }

    fn api_audiences(&self) -> &[String] {
        self.service_accounts
            .as_ref()
            .map_or(&[], |tokens| tokens.api_audiences())
    }

    fn require_api_audience(
        &self,
        (user, audiences): TokenIdentity,
    ) -> Result<Arc<User>, Unauthenticated> {
        shared_audiences(self.api_audiences(), &audiences).map(|_| user)
    }

    fn local_token(
        &self,
        token: &[u8],
        objects: &dyn BoundObjects,
    ) -> Result<TokenIdentity, Unauthenticated> {
        if let Some(user) = self.tokens.user(token) {
            return Ok((user, self.api_audiences().to_vec()));
        }

        if self.bootstrap_tokens
            && let Some(user) = bootstrap_tokens::user(token, objects)
        {
            return Ok((Arc::new(user), self.api_audiences().to_vec()));
        }

        let (user, audiences) = self
            .service_accounts
            .as_ref()
            .ok_or(Unauthenticated::UnknownToken)?
            .verify(token, objects)?;
        Ok((Arc::new(user), audiences))
    }

    async fn remote_token(
        &self,
        token: &[u8],
        wanted: &[String],
    ) -> Result<TokenIdentity, Unauthenticated> {
        let configured = self.config_file.as_ref().map(ConfigFile::current);
        let issuers = configured
            .as_ref()
            .map_or(self.oidc.as_slice(), |it| &it.issuers);
        let outcome = oidc::identify(issuers, token)
            .await
            .map(|user| (Arc::new(user), self.api_audiences().to_vec()));

        match (&self.webhook, std::str::from_utf8(token)) {
            (Some(webhook), Ok(token)) if outcome.is_err() => {
                webhook.identify(token, wanted, self.api_audiences()).await
            }
            _ => outcome,
        }
    }
}

impl AuthenticatorConfig {
    fn open_file(&self) -> Result<Option<ConfigFile<Configuration>>, ConfigError> {
        let read = |content: &[u8]| {
            if self.oidc.is_some() {
                return Err("it and the --oidc-* flags are mutually exclusive".into());
            }

            let own_issuers = own_issuers(self.service_accounts.as_deref());
            let configured = configuration::read(content, self.release, own_issuers, None)?;
            if configured.anonymous.is_some() && self.anonymous_is_explicit {
                return Err("anonymous: it and --anonymous-auth are mutually exclusive".into());
            }
            Ok(configured)
        };

        let path = self.config_file.as_deref();
        path.map(|path| ConfigFile::open(configuration::KIND, path, read))
            .transpose()
    }
}

fn own_issuers(service_accounts: Option<&ServiceAccountTokens>) -> &[String] {
    service_accounts.map_or(&[], ServiceAccountTokens::issuers)
}

/// Those of the `wanted` audiences that a token is for.
fn shared_audiences<'a>(
    wanted: &'a [String],
    own: &[String],
) -> Result<Vec<&'a String>, Unauthenticated> {
    let shared: Vec<_> = wanted
        .iter()
        .filter(|audience| own.contains(audience))
        .collect();
    if shared.is_empty() && !wanted.is_empty() {
        Err(Unauthenticated::WrongAudience)
    } else {
        Ok(shared)
    }
}
