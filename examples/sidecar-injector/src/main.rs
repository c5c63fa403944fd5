//! A mutating webhook that adds a proxy container to each new pod labelled `sidecar=proxy`.
//!
//! It listens on 127.0.0.1 at the port given (8443 by default), and prints the configuration that registers it.

#![allow(clippy::print_stdout, clippy::print_stderr)]

use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

#[tokio::main]
async fn main() -> Result<()> {
    let port: u16 = std::env::args()
        .nth(1)
        .map_or(Ok(8443), |port| port.parse())?;
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    // The apiserver checks the certificate against the Service's name, wherever the call is routed.
    let identity = rcgen::generate_simple_self_signed(["sidecar-injector.default.svc".into()])?;
    let chain = vec![identity.cert.der().clone()];
    let key = identity.signing_key.into();
    #[allow(deprecated, reason = "ring is the only provider linked")]
    let builder = rustls::ServerConfig::builder();
    let tls = TlsAcceptor::from(Arc::new(
        builder.with_no_client_auth().with_single_cert(chain, key)?,
    ));
    println!("{}", configuration(&identity.cert.pem()));
    eprintln!(
        "start skiff with --service-route default/sidecar-injector={}",
        listener.local_addr()?
    );
    loop {
        let handshake = tls.accept(listener.accept().await?.0);
        tokio::spawn(async move {
            let stream = TokioIo::new(handshake.await?);
            anyhow::Ok(
                http1::Builder::new()
                    .serve_connection(stream, service_fn(review))
                    .await?,
            )
        });
    }
}

fn configuration(certificate: &str) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "sidecar-injector"},
        "webhooks": [{
            "name": "sidecar.example.com",
            "clientConfig": {"service": {"namespace": "default", "name": "sidecar-injector"}, "caBundle": BASE64_STANDARD.encode(certificate)},
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
            "objectSelector": {"matchLabels": {"sidecar": "proxy"}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }],
    })
}

async fn review(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let body = Limited::new(request.into_body(), 8 << 20)
        .collect()
        .await
        .map_err(anyhow::Error::from_boxed)?;
    let request = &serde_json::from_slice::<Value>(&body.to_bytes())?["request"];
    let mut response = json!({"uid": request["uid"], "allowed": true});
    let mut containers = request["object"]["spec"]["containers"]
        .as_array()
        .into_iter()
        .flatten();
    if !containers.any(|container| container["name"] == "proxy") {
        let patch = json!([{"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "envoy:1"}}]);
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
    }
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Ok(Response::builder()
        .header("content-type", "application/json")
        .body(review.to_string().into())?)
}
