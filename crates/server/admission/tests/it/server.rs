//! A webhook server on loopback, over real TLS. The path of a call says how to answer it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use skiff_value::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Barrier;

pub(crate) struct Server {
    pub(crate) port: u16,
    pub(crate) ca_bundle: String,
    /// The path and the review's request of each call.
    pub(crate) calls: Mutex<Vec<(String, Value)>>,
    pub(crate) connections: AtomicUsize,
    meeting: Barrier,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Certificate {
    SignedByCa,
    TheCaItself,
}

impl Server {
    pub(crate) async fn start(certificate: Certificate) -> Arc<Server> {
        let mut params =
            CertificateParams::new(["127.0.0.1".to_owned(), "hook.ns.svc".to_owned()]).unwrap();
        let leaf_params = params.clone();
        let key = KeyPair::generate().unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, "ca");
        let ca = CertifiedIssuer::self_signed(params, &key).unwrap();
        let leaf = if certificate == Certificate::TheCaItself {
            ca.der().clone()
        } else {
            leaf_params.signed_by(&key, &ca).unwrap().into()
        };
        let tls = rustls::ServerConfig::builder_with_provider(skiff_auth::crypto_provider());
        let tls = tls
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let tls = tls
            .with_single_cert(vec![leaf], key.serialize_der().try_into().unwrap())
            .unwrap();
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(tls));

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Arc::new(Server {
            port: listener.local_addr().unwrap().port(),
            ca_bundle: STANDARD.encode(ca.pem()),
            calls: Mutex::default(),
            connections: AtomicUsize::new(0),
            meeting: Barrier::new(2),
        });
        let serving = server.clone();
        tokio::spawn(async move {
            while let Ok((tcp, _)) = listener.accept().await {
                serving.connections.fetch_add(1, Ordering::Relaxed);
                let Ok(tls) = acceptor.accept(tcp).await else {
                    continue;
                };
                let server = serving.clone();
                let service =
                    hyper::service::service_fn(move |request| server.clone().answer(request));
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(tls), service),
                );
            }
        });
        server
    }

    async fn answer(
        self: Arc<Self>,
        request: http::Request<Incoming>,
    ) -> http::Result<http::Response<Full<Bytes>>> {
        let path = request.uri().path().trim_start_matches('/').to_owned();
        let review: Value =
            serde_json::from_slice(&request.into_body().collect().await.unwrap().to_bytes())
                .unwrap();
        self.calls
            .lock()
            .push((path.clone(), review["request"].clone()));
        let add = |path: &str, value: Value| {
            let patch = json!([{"op": "add", "path": path, "value": value}]);
            json!({"patchType": "JSONPatch", "patch": STANDARD.encode(patch.to_string())})
        };
        let raw = |code, body: String| {
            http::Response::builder()
                .status(code)
                .body(Full::from(body))
        };
        let mut response = json!({"uid": review["request"]["uid"], "allowed": true});
        let changes = match path.as_str() {
            "allow" => json!({}),
            "warn" => json!({"warnings": ["advice", "advice", "two\nlines"]}),
            "deny" => json!({"allowed": false, "status": {"message": "not today"}}),
            "reserve" => json!({"allowed": false, "status": {"code": 409, "reason": "Conflict"}}),
            "label-a" | "label-b" => add("/metadata/labels", json!({"by": path})),
            "sidecar" => add("/spec/containers/-", json!({"name": "proxy"})),
            "misfit" => add("/absent/key", json!(1)),
            "mistype" => add("/metadata/labels", json!(1)),
            "wrong-uid" => json!({"uid": "other"}),
            "meet" => json!({"met": self.meeting.wait().await.is_leader()}),
            "hang" => std::future::pending().await,
            "flood" => return raw(200, " ".repeat(9 << 20)),
            "garbage" => return raw(200, "<html>".to_owned()),
            _ => return raw(500, String::new()),
        };
        skiff_merge::merge_patch(&mut response, &changes);
        raw(
            200,
            json!({"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response}).to_string(),
        )
    }

    /// A webhook for everything, with these changes.
    pub(crate) fn hook(&self, path: &str, changes: Value) -> Value {
        let mut hook = json!({
            "name": path,
            "clientConfig": {"url": format!("https://127.0.0.1:{}/{path}", self.port), "caBundle": self.ca_bundle},
            "rules": [{"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        });
        skiff_merge::merge_patch(&mut hook, &changes);
        hook
    }

    pub(crate) fn paths_called(&self) -> String {
        self.calls
            .lock()
            .drain(..)
            .map(|(path, _)| path)
            .collect::<Vec<_>>()
            .join(" ")
    }
}
