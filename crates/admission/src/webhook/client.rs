//! Posts to one webhook over HTTP/1.1 and TLS, and keeps its connections for the next calls.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, HOST, USER_AGENT};
use http::{StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use serde_json::Value;
use skiff_auth::json::text;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::trust;
use crate::request::Cluster;

/// Room for a patch that rewrites the largest object, in base64. A longer reply is a failed call.
const MAX_REPLY_BYTES: usize = 8 * 1024 * 1024;
/// Connections beyond these are closed after their call.
const MAX_IDLE_CONNECTIONS: usize = 32;

/// Why a webhook gave no usable answer. Its failure policy decides what follows.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum CallError {
    #[error("its configuration is unusable: {0}")]
    Configuration(String),
    #[error("service {0:?} not found")]
    NoService(String),
    #[error(
        "it is behind the Service {0}, whose addresses are simulated and never dialled; \
         give the webhook a clientConfig.url, or make that an ExternalName Service"
    )]
    SimulatedService(String),
    #[error("failed to call webhook: {0}")]
    Transport(String),
    #[error("failed to call webhook: no answer within {0:?}: context deadline exceeded")]
    Timeout(Duration),
    #[error("failed to call webhook: it answered {0}")]
    Http(StatusCode),
    #[error("received invalid webhook response: {0}")]
    Invalid(String),
}

type Sender = SendRequest<Full<Bytes>>;

pub(super) struct Client {
    /// The name that the certificate must have. It is also dialled, unless there is a `service`.
    host: String,
    port: u16,
    /// The `Host` header.
    authority: String,
    path: String,
    /// The namespace and the name.
    service: Option<(String, String)>,
    tls: TlsConnector,
    /// Each with the host that was dialled for it.
    idle: Mutex<Vec<(String, Sender)>>,
}

impl Client {
    pub(super) fn new(config: &Value) -> Result<Client, CallError> {
        let unusable = |why: &str| CallError::Configuration(why.to_owned());
        let reference = config.get("service");
        let service =
            reference.map(|service| (text(&service["namespace"]).to_owned(), text(&service["name"]).to_owned()));
        let url = match reference.zip(service.as_ref()) {
            Some((reference, (namespace, name))) => {
                format!(
                    "https://{name}.{namespace}.svc:{}{}",
                    reference["port"].as_u64().unwrap_or(443),
                    text(&reference["path"])
                )
            }
            None => text(&config["url"]).to_owned(),
        };
        let url: Uri = url.parse().map_err(|_| unusable("clientConfig has no valid URL"))?;
        let authority = url.authority().filter(|_| url.scheme_str() == Some("https"));
        let authority = authority.ok_or_else(|| unusable("clientConfig.url must start with https://"))?;
        Ok(Client {
            host: authority.host().trim_matches(['[', ']']).to_owned(),
            port: authority.port_u16().unwrap_or(443),
            authority: authority.to_string(),
            path: url.path().to_owned(),
            service,
            tls: trust::connector(text(&config["caBundle"])).map_err(CallError::Configuration)?,
            idle: Mutex::default(),
        })
    }

    /// The body of a successful reply. `timeout` covers everything from connecting to the last byte.
    pub(super) async fn post(&self, body: Bytes, timeout: Duration, cluster: &dyn Cluster) -> Result<Bytes, CallError> {
        let host = self.host_to_dial(cluster)?;
        tokio::time::timeout(timeout, self.exchange(host, body, timeout))
            .await
            .map_err(|_| CallError::Timeout(timeout))?
    }

    fn host_to_dial(&self, cluster: &dyn Cluster) -> Result<String, CallError> {
        let Some((namespace, name)) = &self.service else { return Ok(self.host.clone()) };
        let service = cluster.get("", "services", namespace, name).ok_or_else(|| CallError::NoService(name.clone()))?;
        match service["spec"]["externalName"].as_str() {
            Some(host) if service["spec"]["type"] == "ExternalName" => Ok(host.to_owned()),
            _ => Err(CallError::SimulatedService(format!("{namespace}/{name}"))),
        }
    }

    async fn exchange(&self, host: String, body: Bytes, timeout: Duration) -> Result<Bytes, CallError> {
        let request = || {
            http::Request::post(format!("{}?timeout={}s", self.path, timeout.as_secs()))
                .header(HOST, &self.authority)
                .header(CONTENT_TYPE, "application/json")
                .header(ACCEPT, "application/json, */*")
                .header(USER_AGENT, "kube-apiserver-admission")
                .body(Full::new(body.clone()))
                .map_err(|error| CallError::Configuration(error.to_string()))
        };
        // The webhook may have closed an idle connection just now, so a failure on one is not its last word.
        let mut answered = None;
        if let Some(mut sender) = self.take_idle(&host)
            && sender.ready().await.is_ok()
        {
            answered = sender.send_request(request()?).await.ok().map(|response| (sender, response));
        }
        let (sender, response) = match answered {
            Some(answered) => answered,
            None => {
                let mut sender = self.connect(&host).await.map_err(|error| self.transport_error(&*error))?;
                let response = sender.send_request(request()?).await.map_err(|error| self.transport_error(&error))?;
                (sender, response)
            }
        };
        if !response.status().is_success() {
            return Err(CallError::Http(response.status()));
        }
        let reply = Limited::new(response.into_body(), MAX_REPLY_BYTES).collect().await;
        let reply = reply.map_err(|error| self.transport_error(&*error))?.to_bytes();
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push((host, sender));
        }
        Ok(reply)
    }

    fn take_idle(&self, host: &str) -> Option<Sender> {
        let mut idle = self.idle.lock();
        idle.retain(|(dialled, sender)| dialled == host && !sender.is_closed());
        idle.pop().map(|(_, sender)| sender)
    }

    async fn connect(&self, host: &str) -> Result<Sender, Box<dyn Error + Send + Sync>> {
        let name = ServerName::try_from(self.host.clone())?;
        let tcp = TcpStream::connect((host, self.port)).await?;
        tcp.set_nodelay(true)?;
        let (sender, connection) = http1::handshake(TokioIo::new(self.tls.connect(name, tcp).await?)).await?;
        // The task ends when its sender is dropped, which a time-out or a new configuration does.
        tokio::spawn(connection);
        Ok(sender)
    }

    fn transport_error(&self, error: &dyn Error) -> CallError {
        let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
        CallError::Transport(format!("Post \"https://{}{}\": {error}{cause}", self.authority, self.path))
    }
}
