//! The token and the client certificate of a kubeconfig's user, kept fresh.
//!
//! kube's own client runs a plugin three times, and sends a token file's line end and an empty token as they are.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use secrecy::ExposeSecret;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::connection::credential::{Certificate, Credential, bearer};
use crate::connection::kubeconfig::data_or_file;
use crate::connection::oidc::Oidc;
use crate::connection::plugin::Plugin;
use crate::{ClientConfig, ConnectError};

/// A kubelet replaces a pod's token long before it expires.
const TOKEN_FILE_LIFE: Duration = Duration::from_secs(60);

pub(crate) enum Credentials {
    Fixed(Credential),
    Renewed(Source, Mutex<Credential>),
}

pub(crate) enum Source {
    TokenFile(PathBuf),
    Plugin(Box<Plugin>),
    Oidc(Arc<Oidc>),
}

impl Credentials {
    /// Runs the plugin, if it is needed. That may ask the user to log in, so no request's time limit is running yet.
    pub(crate) async fn new(config: &ClientConfig) -> Result<Self, ConnectError> {
        // Like kubectl, it sends none of the user's credentials in the clear.
        if !config.has_tls() {
            return Ok(Self::Fixed(Credential {
                authorization: config.url_login.clone(),
                ..Credential::default()
            }));
        }

        let user = &config.user;
        let token = user
            .token
            .as_ref()
            .map(|token| bearer(token.expose_secret()));
        let token = token
            .transpose()
            .map_err(ConnectError::Credentials)?
            .flatten();
        let mut given = Credential {
            authorization: config.url_login.clone().or(token),
            certificate: client_certificate(config)?.map(Arc::new),
            expiry: None,
        };

        if let Some(path) = user
            .token_file
            .as_ref()
            .filter(|_| config.url_login.is_none())
            .map(PathBuf::from)
        {
            // The file is the fresher of the two, and the token beside it stands in while it cannot be read.
            match read_token(&path) {
                Ok(token) => given.authorization = Some(token),
                Err(why) if given.authorization.is_none() => {
                    return Err(ConnectError::Credentials(why));
                }
                Err(_) => {}
            }
            given.expiry = Some(Instant::now() + TOKEN_FILE_LIFE);
            return Ok(Self::Renewed(Source::TokenFile(path), given.into()));
        }

        if let Some(oidc) =
            Oidc::of(config).filter(|_| given.authorization.is_none() && user.username.is_none())
        {
            let token = oidc.credential().await.map_err(ConnectError::Credentials)?;
            return Ok(Self::Renewed(
                Source::Oidc(oidc),
                Credential {
                    certificate: given.certificate,
                    ..token
                }
                .into(),
            ));
        }

        // Any credential that the file gives takes the plugin's place.
        let has_own =
            given.authorization.is_some() || given.certificate.is_some() || user.username.is_some();
        let Some(exec) = user.exec.as_ref().filter(|_| !has_own) else {
            return Ok(Self::Fixed(given));
        };
        let plugin = Plugin::new(exec, &config.cluster)?;
        let first = plugin.run().await.map_err(ConnectError::Credentials)?;
        Ok(Self::Renewed(Source::Plugin(plugin.into()), first.into()))
    }

    /// Even if it has expired.
    pub(crate) async fn latest(&self) -> Credential {
        match self {
            Self::Fixed(credential) => credential.clone(),
            Self::Renewed(_, credential) => credential.lock().await.clone(),
        }
    }

    pub(crate) async fn current(&self) -> Result<Credential, String> {
        let (source, mut credential) = match self {
            Self::Fixed(credential) => return Ok(credential.clone()),
            Self::Renewed(source, credential) => (source, credential.lock().await),
        };

        if credential
            .expiry
            .is_some_and(|expiry| expiry <= Instant::now())
        {
            match source {
                Source::Plugin(plugin) => *credential = Box::pin(plugin.run()).await?,
                Source::Oidc(oidc) => {
                    *credential = Credential {
                        certificate: credential.certificate.clone(),
                        ..oidc.credential().await?
                    };
                }
                Source::TokenFile(path) => {
                    // Some remove the file once the program has started.
                    credential.authorization =
                        read_token(path).ok().or(credential.authorization.take());
                    credential.expiry = Some(Instant::now() + TOKEN_FILE_LIFE);
                }
            }
        }
        Ok(credential.clone())
    }

    /// The server has answered 401, so the next request gets another, unless one has been got meanwhile.
    pub(crate) async fn refused(&self, used: &Credential) {
        let Self::Renewed(_, credential) = self else {
            return;
        };
        let mut credential = credential.lock().await;
        if credential.authorization == used.authorization
            && credential.certificate == used.certificate
        {
            credential.expiry = Some(Instant::now());
        }
    }
}

fn client_certificate(config: &ClientConfig) -> Result<Option<Certificate>, ConnectError> {
    let user = &config.user;
    let chain_data = user.client_certificate_data.as_deref();
    let Some(chain_pem) = data_or_file(
        "client-certificate",
        chain_data,
        user.client_certificate.as_deref(),
    )?
    else {
        return Ok(None);
    };

    let key_data = user
        .client_key_data
        .as_ref()
        .map(ExposeSecret::expose_secret);
    let key_pem = data_or_file("client-key", key_data, user.client_key.as_deref())?;
    let key_pem = key_pem
        .ok_or_else(|| ConnectError::kubeconfig("its client-certificate has no client-key"))?;
    Ok(Some(Certificate { chain_pem, key_pem }))
}

fn read_token(path: &Path) -> Result<HeaderValue, String> {
    let text = skiff_files::read_text(path)
        .map_err(|why| format!("cannot read {}: {why}", path.display()))?;
    bearer(&text)?.ok_or_else(|| format!("the token file {} is empty", path.display()))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;

    async fn credentials(user: serde_json::Value) -> Credentials {
        let kubeconfig = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}],
            "users": [{"name": "a", "user": user}],
        });
        Credentials::new(
            &ClientConfig::current(serde_json::from_value(kubeconfig).unwrap()).unwrap(),
        )
        .await
        .unwrap()
    }

    async fn header(credentials: &Credentials) -> HeaderValue {
        credentials.current().await.unwrap().authorization.unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_file_is_read_again_after_a_minute_and_may_then_be_gone() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("token");
        fs::write(&file, "first\r\n").unwrap();
        let credentials = credentials(json!({"token": "stale", "tokenFile": file})).await;

        fs::write(&file, "second\n").unwrap();
        assert_eq!(header(&credentials).await, "Bearer first");
        tokio::time::advance(TOKEN_FILE_LIFE).await;
        assert_eq!(header(&credentials).await, "Bearer second");

        fs::remove_file(&file).unwrap();
        tokio::time::advance(TOKEN_FILE_LIFE).await;
        assert_eq!(header(&credentials).await, "Bearer second");
    }

    #[tokio::test]
    async fn a_plugin_runs_again_only_when_its_token_has_expired_or_was_refused() {
        for (expiry, expected) in [
            ("2999-01-01T00:00:00Z", [1, 1, 2, 2]),
            ("2001-01-01T00:00:00Z", [2, 3, 4, 5]),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let status = json!({"status": {"token": "run-%s", "expirationTimestamp": expiry}});
            let script = format!("echo >>\"$0\"; printf '{status}' $(wc -l <\"$0\")");
            let exec = json!({"command": "sh", "args": ["-c", script, folder.path().join("runs")]});
            let credentials = credentials(json!({"exec": exec})).await;

            let first = credentials.current().await.unwrap();
            let mut seen = vec![
                first.authorization.clone().unwrap(),
                header(&credentials).await,
            ];
            for _ in 0..2 {
                credentials.refused(&first).await;
                seen.push(header(&credentials).await);
            }
            assert_eq!(
                seen,
                expected.map(|run| format!("Bearer run-{run}")),
                "{expiry}"
            );
        }
    }
}
