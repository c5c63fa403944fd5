//! The port on which the controller, the scheduler and the kubelet serve their health and their metrics.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, Response, StatusCode};
use serde_json::json;
use skiff_auth::{Authenticator, AuthenticatorConfig, BoundObjects, PeerIdentity, Unauthenticated};
use skiff_runtime::{Api, ApiError, ClientOptions, Connection, Resource};
use skiff_serving::{Listener, Stop};
use tokio_util::sync::CancellationToken;

use crate::flags::read;
use crate::serving_certificate;

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    /// The port for health and metrics; 0 for none [default: 10257 for the controller, 10259 for the scheduler, 10250 for the kubelet]
    #[arg(long, value_name = "PORT")]
    secure_port: Option<u16>,
    /// The address to listen on.
    #[arg(long, default_value = "0.0.0.0", value_name = "IP")]
    bind_address: IpAddr,
    /// The port's certificate chain, in PEM [default: a self-signed one]
    #[arg(long, requires = "tls_private_key_file", value_name = "FILE")]
    tls_cert_file: Option<PathBuf>,
    /// Its private key.
    #[arg(long, requires = "tls_cert_file", value_name = "FILE")]
    tls_private_key_file: Option<PathBuf>,
    /// The authorities whose client certificates authenticate there.
    #[arg(long, value_name = "FILE")]
    client_ca_file: Option<PathBuf>,
    /// Where bearer tokens are reviewed [default: --kubeconfig]
    #[arg(long, value_name = "FILE")]
    authentication_kubeconfig: Option<PathBuf>,
    /// Where access is reviewed [default: --kubeconfig]
    #[arg(long, value_name = "FILE")]
    authorization_kubeconfig: Option<PathBuf>,
    /// The paths that anybody may read.
    #[arg(long, value_delimiter = ',', default_value = "/healthz,/readyz,/livez", value_name = "PATHS")]
    authorization_always_allow_paths: Vec<String>,
}

struct Port {
    own: Connection,
    authenticator: Authenticator,
    token_reviews: Api,
    access_reviews: Api,
    open_paths: Vec<String>,
    stopping: CancellationToken,
}

impl Flags {
    /// Binds the port. The future serves it until it is dropped.
    pub(crate) async fn open(
        &self,
        default_port: u16,
        options: ClientOptions,
        connection: &Connection,
        stopping: &CancellationToken,
    ) -> Result<Option<impl Future<Output = ()> + use<>>> {
        let port @ 1.. = self.secure_port.unwrap_or(default_port) else { return Ok(None) };
        let certificate = match self.tls_cert_file.as_ref().zip(self.tls_private_key_file.as_ref()) {
            Some((chain, key)) => serving_certificate::from_files(chain, key)?,
            None => serving_certificate::self_signed([self.bind_address].into_iter())?.into(),
        };
        let client_ca_pem = self.client_ca_file.as_ref().map(|path| read("client-ca-file", path)).transpose()?;
        let authenticator =
            Authenticator::new(AuthenticatorConfig { client_ca_pem, anonymous: true, ..Default::default() })?;
        let reviews = async |kubeconfig: &Option<PathBuf>, resource| match kubeconfig {
            Some(path) => anyhow::Ok(Api::new(&Connection::from_kubeconfig(path, options).await?, resource)),
            None => Ok(Api::new(&connection.unthrottled(), resource)),
        };
        let tokens = Resource::new("authentication.k8s.io/v1", "TokenReview", "tokenreviews");
        let access = Resource::new("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews");
        let listener =
            Listener::bind((self.bind_address, port).into(), certificate, authenticator.client_verifier()).await?;
        let port = Arc::new(Port {
            own: connection.unthrottled(),
            authenticator,
            token_reviews: reviews(&self.authentication_kubeconfig, tokens).await?,
            access_reviews: reviews(&self.authorization_kubeconfig, access).await?,
            open_paths: self.authorization_always_allow_paths.clone(),
            stopping: stopping.clone(),
        });
        let never = Stop { token: CancellationToken::new(), patience: Duration::ZERO };
        Ok(Some(listener.serve(never, move |chain, _| {
            let (peer, port) = (port.authenticator.connection(chain), port.clone());
            move |request| port.clone().serve(peer.clone(), request.map(drop))
        })))
    }
}

impl Port {
    async fn serve(self: Arc<Self>, peer: PeerIdentity, request: Request<()>) -> Response<String> {
        let path = request.uri().path();
        let covers = |open: &String| open.strip_suffix('*').map_or(open == path, |prefix| path.starts_with(prefix));
        if !self.open_paths.iter().any(covers) {
            match tokio::time::timeout(PATIENCE, self.refusal(&peer, &request)).await {
                Ok(Ok(None)) => {}
                Ok(Ok(Some(code))) => return text(code, code.canonical_reason().unwrap_or_default()),
                Ok(Err(_)) | Err(_) => {
                    return text(StatusCode::SERVICE_UNAVAILABLE, "the apiserver did not review this request");
                }
            }
        }
        match path {
            _ if !request.method().is_safe() => text(StatusCode::METHOD_NOT_ALLOWED, "Method Not Allowed"),
            "/healthz" | "/livez" => text(StatusCode::OK, "ok"),
            "/readyz" if self.stopping.is_cancelled() => text(StatusCode::INTERNAL_SERVER_ERROR, "[-]shutdown failed"),
            "/readyz" => match tokio::time::timeout(PATIENCE, self.own.ping()).await {
                Ok(Ok(())) => text(StatusCode::OK, "ok"),
                _ => text(StatusCode::INTERNAL_SERVER_ERROR, "[-]apiserver failed"),
            },
            "/metrics" => {
                let mut response = Response::new(self.own.metrics().render());
                response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(skiff_metrics::CONTENT_TYPE));
                response
            }
            _ => text(StatusCode::NOT_FOUND, "404 page not found"),
        }
    }

    async fn refusal(&self, peer: &PeerIdentity, request: &Request<()>) -> Result<Option<StatusCode>, ApiError> {
        let credential = request.headers().get(AUTHORIZATION).map(HeaderValue::as_bytes);
        let user = match self.authenticator.authenticate(peer, credential, self) {
            Ok(user) => json!(*user),
            Err(Unauthenticated::UnknownToken) => {
                let token = String::from_utf8_lossy(credential.and_then(skiff_auth::bearer_token).unwrap_or_default());
                let mut status = self.token_reviews.review(&json!({"spec": {"token": token}})).await?["status"].take();
                if status["authenticated"] != true {
                    return Ok(Some(StatusCode::UNAUTHORIZED));
                }
                status["user"].take()
            }
            Err(_) => return Ok(Some(StatusCode::UNAUTHORIZED)),
        };
        let wish = json!({"path": request.uri().path(), "verb": request.method().as_str().to_lowercase()});
        let spec = json!({"user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"], "nonResourceAttributes": wish});
        let review = self.access_reviews.review(&json!({"spec": spec})).await?;
        Ok((review["status"]["allowed"] != true).then_some(StatusCode::FORBIDDEN))
    }
}

/// Tokens are for the apiserver to judge, so none is bound to anything here.
impl BoundObjects for Port {
    fn find(&self, _: &str, _: &str, _: &str) -> Option<skiff_value::Value> {
        None
    }
}

fn text(code: StatusCode, body: &str) -> Response<String> {
    let mut response = Response::new(body.into());
    *response.status_mut() = code;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
