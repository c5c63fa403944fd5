//! An HTTPS server that a test plays itself: a webhook, an extension server or a kubelet.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http::{Request, Response, Version};
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::programs::PATIENCE;

/// Among the extensions of a peer's response: its body has no stated length, and the connection fails after it.
#[derive(Clone)]
pub(crate) struct BreaksOff;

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
        let port = listener.local_addr().unwrap().port();
        let ca_bundle = BASE64_STANDARD.encode(identity.cert.pem());
        #[allow(deprecated, reason = "ring is the only provider linked")]
        let config = rustls::ServerConfig::builder().with_no_client_auth();
        let config = config.with_single_cert(
            vec![identity.cert.der().clone()],
            identity.signing_key.into(),
        );
        let mut config = config.unwrap();
        config
            .alpn_protocols
            .extend((version == Version::HTTP_2).then(|| b"h2".to_vec()));
        let tls = TlsAcceptor::from(Arc::new(config));
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let answer = answer.clone();
            async move {
                let (head, body) = request.into_parts();
                let request = Request::from_parts(head, body.collect().await?.to_bytes());
                let response = answer(request).await;
                let breaks_off = response.extensions().get::<BreaksOff>().is_some();
                hyper::Result::Ok(response.map(|text| match breaks_off {
                    false => Either::Left(Full::<Bytes>::from(text)),
                    true => Either::Right(StreamBody::new(then_fail(text))),
                }))
            }
        });
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let handshake = tls.accept(socket);
                let service = service.clone();
                connections.spawn(async move {
                    let stream = TokioIo::new(handshake.await.ok()?);
                    if version == Version::HTTP_2 {
                        return http2::Builder::new(TokioExecutor::new())
                            .serve_connection(stream, service)
                            .await
                            .ok();
                    }
                    http1::Builder::new()
                        .serve_connection(stream, service)
                        .with_upgrades()
                        .await
                        .ok()
                });
            }
        });
        Self {
            port,
            ca_bundle,
            _task: task,
        }
    }

    /// How a webhook's configuration names it.
    pub(crate) fn client_config(&self, path: &str) -> Value {
        json!({"url": format!("https://127.0.0.1:{}{path}", self.port), "caBundle": self.ca_bundle})
    }

    /// The spec of a definition of Things, which it converts between v1, the stored version, and v2.
    pub(crate) fn converting_things(&self, path: &str, scope: &str) -> Value {
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let versions = ["v1", "v2"].map(
            |name| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema}),
        );
        let webhook =
            json!({"clientConfig": self.client_config(path), "conversionReviewVersions": ["v1"]});

        json!({"group": "example.com", "scope": scope, "names": {"kind": "Thing", "plural": "things"},
            "versions": versions, "conversion": {"strategy": "Webhook", "webhook": webhook}})
    }
}

fn then_fail(text: String) -> impl Stream<Item = std::io::Result<Frame<Bytes>>> {
    let failure = async {
        // So that the text is sent first.
        tokio::task::yield_now().await;
        Err(std::io::ErrorKind::ConnectionAborted.into())
    };
    stream::iter([Ok(Frame::data(text.into()))]).chain(stream::once(failure))
}

/// A conversion webhook that holds up the object called `slow` on its way to the store, which is after admission.
pub(crate) struct Converter {
    pub(crate) peer: Peer,
    is_holding: watch::Sender<bool>,
    is_released: watch::Sender<bool>,
}

impl Converter {
    pub(crate) async fn start() -> Self {
        let signals = [false, false].map(watch::Sender::new);
        let [is_holding, is_released] = signals.clone();

        let convert = move |request: Request<Bytes>| {
            let [is_holding, is_released] = signals.clone();
            async move {
                let mut review: Value = serde_json::from_slice(request.body()).unwrap();
                let mut object = review["request"]["objects"][0].take();
                if object["metadata"]["name"] == "slow" && object["metadata"]["uid"].is_string() {
                    is_holding.send_replace(true);
                    is_released
                        .subscribe()
                        .wait_for(|is_released| *is_released)
                        .await
                        .unwrap();
                }

                object["apiVersion"] = review["request"]["desiredAPIVersion"].take();
                let uid = review["request"]["uid"].take();
                review["response"] = json!({"uid": uid, "result": {"status": "Success"}, "convertedObjects": [object]});
                Response::new(review.to_string())
            }
        };
        Self {
            peer: Peer::start("127.0.0.1", convert).await,
            is_holding,
            is_released,
        }
    }

    pub(crate) async fn until_holding(&self) {
        let mut is_holding = self.is_holding.subscribe();
        tokio::time::timeout(PATIENCE, is_holding.wait_for(|is_holding| *is_holding))
            .await
            .unwrap()
            .unwrap();
    }

    pub(crate) fn release(&self) {
        self.is_released.send_replace(true);
    }
}

/// Answers with the URL and the headers that it got; after an upgrade, with what it is sent.
pub(crate) async fn echo(mut request: Request<Bytes>) -> Response<String> {
    if request.uri().path().ends_with("moved") {
        return Response::builder()
            .status(302)
            .header("location", "/elsewhere")
            .body(String::new())
            .unwrap();
    }
    if request.headers().contains_key("upgrade") {
        let upgraded = hyper::upgrade::on(&mut request);
        tokio::spawn(async {
            let (mut from, mut to) = tokio::io::split(TokioIo::new(upgraded.await.unwrap()));
            tokio::io::copy(&mut from, &mut to).await
        });
        let response = Response::builder()
            .status(101)
            .header("connection", "Upgrade")
            .header("upgrade", "echo");
        return response
            .header("asked-for", request.uri().to_string())
            .body(String::new())
            .unwrap();
    }
    let headers = request
        .headers()
        .iter()
        .map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()));
    Response::new(
        json!({"url": request.uri().to_string(), "headers": headers.collect::<Value>()})
            .to_string(),
    )
}
