//! Renews the ID token of the `oidc` auth-provider, and saves it in the kubeconfig as kubectl does.
//!
//! kube's `oidc` feature keeps a rotated refresh token to itself, so the one in the file would be spent and the user
//! logged out. It also ignores `idp-certificate-authority` and proxies, and needs a `client-secret`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{Request, Response};
use http_body_util::Full;
use jiff::Timestamp;
use kube::config::Cluster;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::connection::credential::{Credential, bearer};
use crate::connection::redirects::OtherServers;
use crate::connection::transport::Body;
use crate::connection::user_entry::UserEntry;
use crate::request::JSON;
use crate::{ApiError, ClientConfig};

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
/// A token counts as expired this much early, since clocks differ.
const MARGIN: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(60);

/// The `config` of an auth-provider.
type Settings = HashMap<String, String>;

pub(crate) struct Oidc {
    settings: Mutex<Settings>,
    config: ClientConfig,
}

#[derive(Deserialize)]
struct Discovery {
    token_endpoint: String,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: Option<String>,
    refresh_token: Option<String>,
}

#[derive(Default, Deserialize)]
struct Refusal {
    error: String,
}

impl Oidc {
    /// `None` unless the user has this auth-provider.
    pub(crate) fn of(config: &ClientConfig) -> Option<Arc<Self>> {
        let provider = config
            .user
            .auth_provider
            .as_ref()
            .filter(|provider| provider.name == "oidc")?;
        Some(Arc::new(Self {
            settings: provider.config.clone().into(),
            config: config.clone(),
        }))
    }

    /// A token that has not expired.
    pub(crate) async fn credential(self: &Arc<Self>) -> Result<Credential, String> {
        // In a task of its own: a request that is given up must not drop a refresh token that is on its way.
        let oidc = self.clone();
        let task = tokio::spawn(async move { oidc.keep_fresh().await });
        let outcome = task.await.map_err(|why| why.to_string())?;
        outcome.map_err(|why| format!("cannot renew the oidc {ID_TOKEN}: {why}"))
    }

    async fn keep_fresh(&self) -> Result<Credential, String> {
        let mut settings = self.settings.lock().await;
        if life(&settings).is_zero() {
            self.renew(&mut settings).await?;
        }

        let authorization = bearer(setting(&settings, ID_TOKEN).unwrap_or_default())?;
        Ok(Credential {
            authorization,
            certificate: None,
            expiry: Instant::now().checked_add(life(&settings)),
        })
    }

    async fn renew(&self, settings: &mut Settings) -> Result<(), String> {
        // Another program may have spent the refresh token that was read at start.
        let entry = UserEntry::find(&self.config)?;
        if let Some(entry) = &entry {
            settings.clone_from(&entry.provider_settings);
            if !life(settings).is_zero() {
                return Ok(());
            }
            entry.check_writable()?;
        }

        let tokens = tokio::time::timeout(TIMEOUT, self.refresh(settings)).await;
        let tokens = tokens.map_err(|_| format!("its issuer gave no answer in {TIMEOUT:?}"))??;
        let has_id_token = tokens
            .id_token
            .as_ref()
            .is_some_and(|token| !token.is_empty());

        // The old refresh token may be spent even if no ID token came.
        let news = [
            (ID_TOKEN, tokens.id_token),
            (REFRESH_TOKEN, tokens.refresh_token),
        ];
        let news: Settings = news
            .into_iter()
            .filter_map(|(name, token)| Some((name.into(), token.filter(|it| !it.is_empty())?)))
            .collect();
        settings.extend(news.clone());
        if let Some(entry) = entry {
            entry.save_provider_settings(news).await?;
        }
        has_id_token
            .then_some(())
            .ok_or("its issuer sent no id_token; log in again with the scope openid".into())
    }

    async fn refresh(&self, settings: &Settings) -> Result<Tokens, String> {
        let needed = |name| {
            setting(settings, name).ok_or(format!("the kubeconfig has no {name}; log in again"))
        };
        let refresh_token = needed(REFRESH_TOKEN)?;
        let client_id = needed("client-id")?;
        let client_secret = setting(settings, "client-secret");

        let servers = self.issuer_servers(settings);
        let url = format!(
            "{}/.well-known/openid-configuration",
            needed("idp-issuer-url")?.trim_end_matches('/')
        );
        let request = Request::get(url)
            .body(Full::default())
            .map_err(|why| format!("idp-issuer-url: {why}"))?;

        let discovery: Discovery = read(
            servers
                .follow(request, |request| servers.send(request))
                .await,
        )
        .await?;

        let post = |login: Option<String>, client: &[(&str, &str)]| {
            let mut form = form_urlencoded::Serializer::new(String::new());
            form.extend_pairs([
                ("grant_type", "refresh_token"),
                ("refresh_token", refresh_token),
            ])
            .extend_pairs(client);

            let request = Request::post(&discovery.token_endpoint).header(ACCEPT, JSON);
            let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            let request = login.into_iter().fold(request, |request, login| {
                request.header(AUTHORIZATION, login)
            });

            request
                .body(form.finish().into())
                .map_err(|why| format!("its issuer's token_endpoint: {why}"))
        };

        // Some issuers want the client named in a header and some in the form. kubectl tries them in this order.
        let login = [client_id, client_secret.unwrap_or_default()]
            .map(|part| form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>());
        let mut answer = servers
            .send(post(
                Some(format!("Basic {}", BASE64_STANDARD.encode(login.join(":")))),
                &[],
            )?)
            .await;

        if answer
            .as_ref()
            .is_ok_and(|answer| !answer.status().is_success())
        {
            let secret = client_secret.map(|secret| ("client_secret", secret));
            let client: Vec<_> = [("client_id", client_id)]
                .into_iter()
                .chain(secret)
                .collect();
            answer = servers.send(post(None, &client)?).await;
        }

        read(answer).await
    }

    /// The issuer has its own authorities, and is not behind the cluster's `proxy-url`.
    fn issuer_servers(&self, settings: &Settings) -> OtherServers {
        let mut config = self.config.clone();
        config.keeps_to_loopback = false;
        config.cluster = Cluster {
            certificate_authority: setting(settings, "idp-certificate-authority").map(Into::into),
            certificate_authority_data: setting(settings, "idp-certificate-authority-data")
                .map(Into::into),
            ..Cluster::default()
        };
        OtherServers::new(config.into())
    }
}

fn setting<'s>(settings: &'s Settings, name: &str) -> Option<&'s str> {
    settings
        .get(name)
        .map(String::as_str)
        .filter(|value| !value.is_empty())
}

/// How much longer the ID token can be used. Zero if there is none, or it does not say.
fn life(settings: &Settings) -> Duration {
    let remaining = || {
        let claims = setting(settings, ID_TOKEN)?
            .split('.')
            .nth(1)?
            .trim_end_matches('=');
        let claims: serde_json::Value =
            crate::from_json(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
        Duration::try_from_secs_f64(claims["exp"].as_f64()? - Timestamp::now().as_second() as f64)
            .ok()
    };
    remaining().unwrap_or_default().saturating_sub(MARGIN)
}

/// An error quotes no more of the answer than OAuth's error code, since the rest may hold a token.
async fn read<T: DeserializeOwned>(answer: Result<Response<Body>, ApiError>) -> Result<T, String> {
    let explain = |error| match error {
        ApiError::Unreachable(why) | ApiError::Interrupted(why) => {
            format!("cannot reach its issuer: {why}")
        }
        other => other.to_string(),
    };
    let (head, body) = answer.map_err(explain)?.into_parts();
    let body = body.read_all().await.map_err(explain)?;

    if !head.status.is_success() {
        let Refusal { error } = crate::from_json(&body).unwrap_or_default();
        return Err(format!(
            "its issuer answered {} {error:?}; log in again",
            head.status
        ));
    }
    crate::from_json(&body).map_err(|_| "its issuer's answer is not that of OpenID Connect".into())
}
