//! An HTTPS server that a test plays itself: a webhook, an extension server or a kubelet.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{Request, Response, Version};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

/// Dropping it ends its connections too.
pub(crate) struct Peer {
    pub(crate) port: u16,
    pub(crate) ca_bundle: String,
    _task: JoinSet<()>,
}

impl Peer {
    /// Its certificate names `host`.
    pub(crate) async fn start<F>(
        host: &str,
        answer: impl Fn(Request<Bytes>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Response<String>> + Send + 'static,
    {
        Self::speaking(Version::HTTP_11, host, answer).await
    }

    pub(crate) async fn speaking<F>(
        version: Version,
        host: &str,
        answer: impl Fn(Request<Bytes>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Response<String>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let identity = rcgen::generate_simple_self_signed([host.into()]).unwrap();
        let (port, ca_bundle) = (listener.local_addr().unwrap().port(), BASE64_STANDARD.encode(identity.cert.pem()));
        #[allow(deprecated, reason = "ring is the only provider linked")]
        let config = rustls::ServerConfig::builder().with_no_client_auth();
        let config = config.with_single_cert(vec![identity.cert.der().clone()], identity.signing_key.into());
        let mut config = config.unwrap();
        config.alpn_protocols.extend((version == Version::HTTP_2).then(|| b"h2".to_vec()));
        let tls = TlsAcceptor::from(Arc::new(config));
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let answer = answer.clone();
            async move {
                let (head, body) = request.into_parts();
                let request = Request::from_parts(head, body.collect().await?.to_bytes());
                hyper::Result::Ok(answer(request).await.map(Full::<Bytes>::from))
            }
        });
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let (handshake, service) = (tls.accept(socket), service.clone());
                connections.spawn(async move {
                    let stream = TokioIo::new(handshake.await.ok()?);
                    if version == Version::HTTP_2 {
                        return http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await.ok();
                    }
                    http1::Builder::new().serve_connection(stream, service).with_upgrades().await.ok()
                });
            }
        });
        Self { port, ca_bundle, _task: task }
    }

    /// How a webhook's configuration names it.
    pub(crate) fn client_config(&self, path: &str) -> Value {
        json!({"url": format!("https://127.0.0.1:{}{path}", self.port), "caBundle": self.ca_bundle})
    }

    /// The spec of a definition of Things, which it converts between v1, the stored version, and v2.
    pub(crate) fn converting_things(&self, path: &str, scope: &str) -> Value {
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let versions =
            ["v1", "v2"].map(|name| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema}));
        let webhook = json!({"clientConfig": self.client_config(path), "conversionReviewVersions": ["v1"]});

        json!({"group": "example.com", "scope": scope, "names": {"kind": "Thing", "plural": "things"},
            "versions": versions, "conversion": {"strategy": "Webhook", "webhook": webhook}})
    }
}

/// Answers with the URL and the headers that it got; after an upgrade, with what it is sent.
pub(crate) async fn echo(mut request: Request<Bytes>) -> Response<String> {
    if request.uri().path().ends_with("moved") {
        return Response::builder().status(302).header("location", "/elsewhere").body(String::new()).unwrap();
    }
    if request.headers().contains_key("upgrade") {
        let upgraded = hyper::upgrade::on(&mut request);
        tokio::spawn(async {
            let (mut from, mut to) = tokio::io::split(TokioIo::new(upgraded.await.unwrap()));
            tokio::io::copy(&mut from, &mut to).await
        });
        let response = Response::builder().status(101).header("connection", "Upgrade").header("upgrade", "echo");
        return response.header("asked-for", request.uri().to_string()).body(String::new()).unwrap();
    }
    let headers = request.headers().iter().map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()));
    Response::new(json!({"url": request.uri().to_string(), "headers": headers.collect::<Value>()}).to_string())
}
